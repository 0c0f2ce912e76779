-- What alerts are searched by. The rows that exist are filled from their documents.
ALTER TABLE alert ADD COLUMN event TEXT NOT NULL DEFAULT 'notice';
ALTER TABLE alert ADD COLUMN kind TEXT NOT NULL DEFAULT 'database';
ALTER TABLE alert ADD COLUMN title TEXT NOT NULL DEFAULT '';
ALTER TABLE alert ADD COLUMN incident_id BIGINT;
CREATE INDEX alert_by_incident ON alert (incident_id, id) WHERE incident_id IS NOT NULL;

ALTER TABLE incident ADD COLUMN log TEXT NOT NULL DEFAULT '';

DROP INDEX error_untold;
CREATE INDEX error_untold ON error (subject_id, id) WHERE untold > 0;
