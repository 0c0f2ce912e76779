-- It happened inside runs that n8n counts as successes.
ALTER TABLE error ADD COLUMN swallowed BOOLEAN NOT NULL DEFAULT FALSE;
-- The name and n8n's id of the credential that the failed node used.
ALTER TABLE error ADD COLUMN credential TEXT;
ALTER TABLE error ADD COLUMN credential_id TEXT;
-- A sentence for its alert, such as which workflows call this one.
ALTER TABLE error ADD COLUMN circumstances TEXT NOT NULL DEFAULT '';

-- The errors that were told lately, or wait to be told with others that have their cause.
CREATE TABLE shared_cause (
    error_id BIGINT PRIMARY KEY,
    subject_id BIGINT NOT NULL,
    route TEXT NOT NULL,
    story BIGINT NOT NULL,
    refused_credential_id TEXT,
    wording TEXT NOT NULL,
    workflow TEXT NOT NULL,
    node TEXT NOT NULL,
    message TEXT NOT NULL,
    detail TEXT NOT NULL,
    credential TEXT,
    joined_at BIGINT NOT NULL,
    alert TEXT -- JSON
);
CREATE INDEX shared_cause_by_wording ON shared_cause (wording, joined_at);
CREATE INDEX shared_cause_by_credential ON shared_cause (refused_credential_id, joined_at);
CREATE INDEX shared_cause_by_story ON shared_cause (story);
CREATE INDEX shared_cause_by_subject ON shared_cause (subject_id);
CREATE INDEX shared_cause_by_time ON shared_cause (joined_at);

-- A hash of each node of a workflow, as it is published and as it last ran well.
CREATE TABLE n8n_version (
    subject_id BIGINT PRIMARY KEY,
    versions TEXT NOT NULL -- JSON
);

-- An account that has run out is no passing fault, so these letters must not be replayed automatically.
UPDATE letter SET class = 'permanent', wake_at = NULL
WHERE class = 'transient' AND status = 'waiting' AND error LIKE '%insufficient_quota%';
