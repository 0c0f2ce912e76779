-- The clients of the configuration that was applied last, so that every node gives a subject the same one.
CREATE TABLE client (
    slug TEXT PRIMARY KEY,
    place BIGINT NOT NULL,
    patterns TEXT NOT NULL, -- JSON
    -- The last month whose report has been dealt with, as 202701.
    reported_month BIGINT NOT NULL
);

-- The client's slug, or empty.
ALTER TABLE subject ADD COLUMN client TEXT NOT NULL DEFAULT '';
CREATE INDEX subject_by_client ON subject (client, id) WHERE client <> '';

CREATE TABLE person (
    slug TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    client TEXT,
    -- An argon2id hash. It is NULL until the invitation has been taken.
    password TEXT,
    created_at BIGINT NOT NULL
);

-- Sessions, API tokens, invitations and known browsers. Only the hash of each secret is kept.
CREATE TABLE credential (
    id BIGINT PRIMARY KEY,
    hash TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- A person's slug, or empty for a session of the admin token.
    person TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    ends_at BIGINT
);
CREATE UNIQUE INDEX credential_by_hash ON credential (hash);

-- Wrong passwords in a row. "counter" is the hash of a name, or that of a known browser's secret.
CREATE TABLE login_failure (
    counter TEXT PRIMARY KEY,
    failures BIGINT NOT NULL,
    failed_at BIGINT NOT NULL
);

-- Who did it.
ALTER TABLE incident ADD COLUMN acknowledged_by TEXT;
ALTER TABLE incident ADD COLUMN accepted_by TEXT;
ALTER TABLE letter_event ADD COLUMN actor TEXT;
ALTER TABLE silence ADD COLUMN actor TEXT;

-- What reports count, by day of the configured zone, as 20270131. Runs are added within a minute. Incidents and
-- letters are added when they are pruned, and are read from their own tables until then.
CREATE TABLE report_day (
    day BIGINT NOT NULL,
    subject_id BIGINT NOT NULL,
    runs BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    items BIGINT NOT NULL DEFAULT 0,
    missed BIGINT NOT NULL DEFAULT 0,
    tokens BIGINT NOT NULL DEFAULT 0,
    incidents BIGINT NOT NULL DEFAULT 0,
    unresolved BIGINT NOT NULL DEFAULT 0,
    down_ms BIGINT NOT NULL DEFAULT 0,
    recovered BIGINT NOT NULL DEFAULT 0,
    outstanding BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (day, subject_id)
);

-- The runs that have been pruned are known only by their UTC day. The others are added later, by their own times.
-- The day is negative here, and the next step of this migration turns it into a date.
INSERT INTO report_day (day, subject_id, runs, failed, items)
SELECT -1 - daily.day, daily.subject_id, daily.runs - coalesce(kept.runs, 0),
    daily.failures - coalesce(kept.failures, 0), daily.items - coalesce(kept.items, 0)
FROM daily LEFT JOIN (
    SELECT subject_id, ended_at / 86400000 AS day, count(*) AS runs, count(problem) AS failures,
        sum(coalesce(succeeded, total)) AS items
    FROM run WHERE id <= (SELECT last FROM counter WHERE name = 'rolled_up') GROUP BY 1, 2
) AS kept ON kept.subject_id = daily.subject_id AND kept.day = daily.day
WHERE daily.runs > coalesce(kept.runs, 0);

-- A time for which a monitor is late, until all its missed slots have been counted.
CREATE TABLE late_spell (
    subject_id BIGINT NOT NULL,
    began_at BIGINT NOT NULL,
    ended_at BIGINT,
    rules TEXT NOT NULL, -- JSON
    -- The first slot that is not counted yet, and its deadline.
    next_slot BIGINT,
    count_at BIGINT NOT NULL,
    incident_id BIGINT NOT NULL,
    PRIMARY KEY (incident_id, began_at)
);
INSERT INTO late_spell SELECT subject_id, opened_at, resolved_at, rules, NULL, 0, incident.id
FROM incident JOIN subject ON subject.id = subject_id WHERE kind = 'late';

-- What n8n says that one run of a workflow saves, from a month on.
CREATE TABLE time_saved (
    subject_id BIGINT NOT NULL,
    month BIGINT NOT NULL,
    ms_per_run BIGINT NOT NULL,
    PRIMARY KEY (subject_id, month)
);
