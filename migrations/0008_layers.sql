-- What the file, the dashboard, a ping and n8n each say of a monitor. Its "rules" are merged from these.
ALTER TABLE subject ADD COLUMN layers TEXT NOT NULL DEFAULT '{}'; -- JSON

-- One row: the configuration that the workers' node applied last, and its defaults for monitors.
CREATE TABLE applied (
    revision TEXT NOT NULL,
    defaults TEXT NOT NULL -- JSON
);
INSERT INTO applied VALUES ('', '{}');

-- For the dashboard's lists.
CREATE INDEX error_by_last_seen ON error (last_seen_at, id);
CREATE INDEX letter_by_owner ON letter (owner) WHERE owner IS NOT NULL;
