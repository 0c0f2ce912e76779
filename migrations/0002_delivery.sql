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

-- Until now a refused alert could be sent after a later one that had made it untrue. Those that still wait are dropped,
-- and the later one stands for them.
UPDATE delivery SET state = 'cancelled' WHERE state = 'pending' AND EXISTS (
    SELECT 1 FROM alert JOIN alert AS later ON later.subject_id = alert.subject_id AND later.id > alert.id
    WHERE alert.id = delivery.alert_id AND later.delivered_at IS NOT NULL
    AND (alert.document NOT LIKE '%"incident_id":null%' OR alert.document LIKE '%"kind":"error"%')
    AND later.document NOT LIKE '%"incident_id":null%'
    AND NOT EXISTS (
        SELECT 1 FROM delivery AS its WHERE its.alert_id = later.id AND its.destination = delivery.destination
        AND its.state IN ('pending', 'standby')
    )
);
UPDATE alert SET (delivered_at, via) = (
    SELECT delivered_at, via FROM alert AS later
    WHERE later.subject_id = alert.subject_id AND later.id > alert.id AND later.delivered_at IS NOT NULL ORDER BY id LIMIT 1
) WHERE delivered_at IS NULL AND NOT EXISTS (SELECT 1 FROM delivery WHERE alert_id = alert.id AND state = 'pending');
