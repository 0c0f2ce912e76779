-- The digest lists unknown names from the newest.
ALTER TABLE stranger ADD COLUMN first_seen_at BIGINT NOT NULL DEFAULT 0;
