-- What the last failed replay met, beside the cause that the letter was filed with.
ALTER TABLE letter ADD COLUMN last_node TEXT;
ALTER TABLE letter ADD COLUMN last_error TEXT;
ALTER TABLE letter ADD COLUMN last_class TEXT;
ALTER TABLE letter ADD COLUMN last_http_status BIGINT;

-- Its item was filed with another payload during its replay.
ALTER TABLE letter ADD COLUMN overtaken BOOLEAN NOT NULL DEFAULT FALSE;

-- Its item's key was committed after it last failed.
ALTER TABLE letter ADD COLUMN committed_since BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE letter SET committed_since = TRUE WHERE closed_at IS NULL AND EXISTS (
    SELECT 1 FROM subject JOIN idempotency_key AS stored ON stored.scope = subject.slug
    WHERE subject.id = letter.subject_id AND stored.key = letter.item_id AND stored.state = 'done'
    AND stored.changed_at > (SELECT max(at) FROM letter_event
        WHERE letter_id = letter.id AND event IN ('filed', 'filed again', 'imported'))
);

-- When a claim with no payload ran out, and the subject of its workflow. A commit clears both.
ALTER TABLE idempotency_key ADD COLUMN lapsed_at BIGINT;
ALTER TABLE idempotency_key ADD COLUMN subject_id BIGINT;
CREATE INDEX key_by_lapse ON idempotency_key (lapsed_at) WHERE lapsed_at IS NOT NULL;

-- One row, by which a restored copy of the database is told from the original.
CREATE TABLE witness (stamp TEXT NOT NULL);
INSERT INTO witness VALUES ('');

-- A digest of the address that each workflow's letters were last planned for.
CREATE TABLE replay_target (
    slug TEXT PRIMARY KEY,
    address TEXT NOT NULL
);
