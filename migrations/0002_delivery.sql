-- What alerts are searched by. The rows that exist are filled from their documents.
ALTER TABLE alert ADD COLUMN event TEXT NOT NULL DEFAULT 'notice';
ALTER TABLE alert ADD COLUMN kind TEXT NOT NULL DEFAULT 'database';
ALTER TABLE alert ADD COLUMN title TEXT NOT NULL DEFAULT '';
ALTER TABLE alert ADD COLUMN incident_id BIGINT;
CREATE INDEX alert_by_incident ON alert (incident_id, id) WHERE incident_id IS NOT NULL;

ALTER TABLE incident ADD COLUMN log TEXT NOT NULL DEFAULT '';

DROP INDEX error_untold;
CREATE INDEX error_untold ON error (subject_id, id) WHERE untold > 0;

-- "committed" also said of an email that it had been tried, which nothing needs to know any more.
ALTER TABLE delivery RENAME COLUMN committed TO has_stand_in;
UPDATE delivery SET has_stand_in = FALSE WHERE role <> 'chat' AND has_stand_in;
ALTER TABLE delivery ADD COLUMN retry_apart BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX alert_only_logged ON alert (subject_id) WHERE via = 'log';

ALTER TABLE agent ADD COLUMN downtime TEXT NOT NULL DEFAULT '{}'; -- JSON

-- Values that could not be read, as they were before they were replaced.
CREATE TABLE set_aside (
    at BIGINT NOT NULL,
    table_name TEXT NOT NULL,
    row_key TEXT NOT NULL,
    column_name TEXT NOT NULL,
    content TEXT NOT NULL
);

-- Filled and emptied again, to learn whether a large write would fit.
CREATE TABLE room_probe (filler TEXT NOT NULL);
