-- One schema for both databases. On SQLite, BIGINT is read as INTEGER, which makes an id the row's own key.
-- Times are milliseconds since 1970. A column marked "JSON" holds a domain type.

-- One row: when any node last recorded, and which node runs the workers.
CREATE TABLE agent (
    alive_at BIGINT,
    leader TEXT NOT NULL,
    lease_until BIGINT NOT NULL
);
INSERT INTO agent VALUES (NULL, '', 0);

-- Writers take turns, so ids are handed out before their rows are written, and never twice.
CREATE TABLE counter (
    name TEXT PRIMARY KEY,
    last BIGINT NOT NULL
);

CREATE TABLE subject (
    id BIGINT PRIMARY KEY,
    type TEXT NOT NULL,
    slug TEXT NOT NULL,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    rules TEXT NOT NULL, -- JSON
    state TEXT NOT NULL, -- JSON
    status TEXT NOT NULL,
    wake_at BIGINT,
    held BOOLEAN NOT NULL
);
CREATE UNIQUE INDEX subject_by_slug ON subject (slug, type);
CREATE INDEX subject_self_registered ON subject (id) WHERE origin = 'ping';
CREATE INDEX subject_by_wake ON subject (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX subject_held ON subject (id) WHERE held;

-- A monitor's runs are a chain through "previous". An index by monitor would dirty a page for each ping.
CREATE TABLE run (
    id BIGINT PRIMARY KEY,
    subject_id BIGINT NOT NULL,
    previous BIGINT NOT NULL,
    number BIGINT NOT NULL,
    rid TEXT,
    outcome TEXT NOT NULL,
    problem TEXT,
    exit_status BIGINT,
    ended_at BIGINT NOT NULL,
    duration_ms BIGINT,
    total BIGINT,
    succeeded BIGINT,
    failed BIGINT,
    skipped BIGINT
);
CREATE INDEX run_by_rid ON run (subject_id, rid) WHERE rid IS NOT NULL;

CREATE TABLE run_log (
    subject_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    log TEXT NOT NULL,
    PRIMARY KEY (subject_id, number)
);

-- "day" counts UTC days since 1970.
CREATE TABLE daily (
    subject_id BIGINT NOT NULL,
    day BIGINT NOT NULL,
    runs BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    timed BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL,
    items BIGINT NOT NULL,
    PRIMARY KEY (subject_id, day)
);
CREATE INDEX daily_by_day ON daily (day);

-- Names that were pinged with the right token, and that no monitor has.
CREATE TABLE stranger (
    slug TEXT PRIMARY KEY,
    seen_at BIGINT NOT NULL
);

CREATE TABLE incident (
    id BIGINT PRIMARY KEY,
    subject_id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL,
    opened_at BIGINT NOT NULL,
    acknowledged_at BIGINT,
    resolved_at BIGINT
);
CREATE INDEX incident_by_subject ON incident (subject_id, id);
CREATE INDEX incident_open ON incident (id) WHERE resolved_at IS NULL;
CREATE INDEX incident_by_end ON incident (resolved_at) WHERE resolved_at IS NOT NULL;

CREATE TABLE silence (
    id BIGINT PRIMARY KEY,
    patterns TEXT NOT NULL, -- JSON
    reason TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    ends_at BIGINT NOT NULL
);

CREATE TABLE alert (
    id BIGINT PRIMARY KEY,
    subject_id BIGINT,
    route TEXT NOT NULL,
    document TEXT NOT NULL, -- JSON
    urgent BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    undelivered BOOLEAN NOT NULL DEFAULT FALSE,
    delivered_at BIGINT,
    via TEXT
);
CREATE INDEX alert_by_delivery ON alert (delivered_at, undelivered, created_at);
CREATE INDEX alert_by_subject ON alert (subject_id, id);

-- One copy of an alert for one destination.
CREATE TABLE delivery (
    alert_id BIGINT NOT NULL,
    destination TEXT NOT NULL,
    role TEXT NOT NULL,
    state TEXT NOT NULL,
    alone BOOLEAN NOT NULL,
    queued_at BIGINT NOT NULL,
    not_before BIGINT NOT NULL DEFAULT 0,
    -- For a fallback, that it has been tried; for a chat, that an email stands in for it.
    committed BOOLEAN NOT NULL DEFAULT FALSE,
    -- For a fallback, what the chat replied.
    because TEXT,
    failure TEXT,
    delivered_at BIGINT,
    PRIMARY KEY (alert_id, destination)
);
CREATE INDEX delivery_pending ON delivery (destination, alert_id, not_before, alone) WHERE state = 'pending';

CREATE TABLE destination (
    name TEXT PRIMARY KEY,
    pace TEXT NOT NULL -- JSON
);

-- A check, digest or chore, and the schedule that "next_at" was worked out from.
CREATE TABLE job (
    name TEXT PRIMARY KEY,
    schedule TEXT NOT NULL,
    next_at BIGINT
);
CREATE INDEX job_by_time ON job (next_at);

CREATE TABLE error (
    id BIGINT PRIMARY KEY,
    subject_id BIGINT NOT NULL,
    fingerprint TEXT NOT NULL,
    node TEXT NOT NULL,
    message TEXT NOT NULL,
    detail TEXT NOT NULL,
    http_status BIGINT,
    url TEXT,
    class TEXT NOT NULL,
    count BIGINT NOT NULL,
    retry_count BIGINT NOT NULL,
    status TEXT NOT NULL,
    notes TEXT NOT NULL,
    first_seen_at BIGINT NOT NULL,
    last_seen_at BIGINT NOT NULL,
    resolved_at BIGINT,
    untold BIGINT NOT NULL,
    told_at BIGINT,
    quiet BIGINT NOT NULL,
    returned BOOLEAN NOT NULL
);
CREATE UNIQUE INDEX error_by_fingerprint ON error (subject_id, fingerprint);
CREATE INDEX error_untold ON error (subject_id) WHERE untold > 0;
CREATE INDEX error_by_end ON error (resolved_at) WHERE resolved_at IS NOT NULL;

CREATE TABLE occurrence (
    id BIGINT PRIMARY KEY,
    error_id BIGINT NOT NULL,
    subject_id BIGINT NOT NULL,
    execution TEXT,
    -- The execution of the sub-workflow whose failure this one passes on.
    passes_on TEXT,
    at BIGINT NOT NULL,
    message TEXT NOT NULL,
    url TEXT
);
CREATE UNIQUE INDEX occurrence_once ON occurrence (execution, subject_id) WHERE execution IS NOT NULL;
CREATE INDEX occurrence_by_child ON occurrence (passes_on) WHERE passes_on IS NOT NULL;
CREATE INDEX occurrence_by_error ON occurrence (error_id, id);
CREATE INDEX occurrence_by_time ON occurrence (at, error_id, subject_id);

CREATE TABLE letter (
    id BIGINT PRIMARY KEY,
    subject_id BIGINT NOT NULL,
    item_id TEXT,
    status TEXT NOT NULL,
    node TEXT NOT NULL,
    error TEXT NOT NULL,
    class TEXT NOT NULL,
    http_status BIGINT,
    path TEXT,
    urgent BOOLEAN NOT NULL,
    retry_count BIGINT NOT NULL,
    first_failed_at BIGINT NOT NULL,
    last_attempted_at BIGINT,
    owner TEXT,
    notes TEXT NOT NULL,
    merge_key TEXT,
    payload_hash TEXT,
    replay_hash TEXT,
    pattern TEXT NOT NULL,
    imported_row TEXT,
    from_lease BOOLEAN NOT NULL,
    auto_attempts BIGINT NOT NULL,
    in_flight BOOLEAN NOT NULL,
    wake_at BIGINT,
    closed_at BIGINT,
    escalated BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX letter_by_item ON letter (merge_key, payload_hash, subject_id) WHERE merge_key IS NOT NULL;
CREATE INDEX letter_by_subject ON letter (subject_id, id);
CREATE INDEX letter_by_status ON letter (status, id);
CREATE INDEX letter_by_age ON letter (subject_id, first_failed_at);
CREATE INDEX letter_waiting ON letter (subject_id, pattern, first_failed_at, status, id)
    WHERE status IN ('waiting', 'uncertain');
CREATE INDEX letter_by_wake ON letter (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX letter_by_end ON letter (closed_at) WHERE closed_at IS NOT NULL;

-- Payloads are kept exactly as they were sent, and apart, so that lists stay fast.
CREATE TABLE letter_body (
    letter_id BIGINT PRIMARY KEY,
    payload TEXT,
    replay_payload TEXT
);

CREATE TABLE letter_event (
    id BIGINT PRIMARY KEY,
    letter_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    event TEXT NOT NULL,
    detail TEXT NOT NULL,
    payload TEXT
);
CREATE INDEX letter_event_by_letter ON letter_event (letter_id, id);

CREATE TABLE idempotency_key (
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    workflow TEXT NOT NULL,
    state TEXT NOT NULL,
    claim BIGINT NOT NULL,
    lease_until BIGINT,
    payload TEXT,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (scope, key)
);
CREATE INDEX key_by_lease ON idempotency_key (lease_until, changed_at);

-- What is remembered of an n8n instance between polls. "serial" counts its saves.
CREATE TABLE n8n_instance (
    instance TEXT PRIMARY KEY,
    serial BIGINT NOT NULL,
    memory TEXT NOT NULL -- JSON
);

-- The subject that a workflow has, or had while it was watched.
CREATE TABLE n8n_workflow (
    subject_id BIGINT PRIMARY KEY,
    instance TEXT NOT NULL,
    workflow_id TEXT NOT NULL,
    -- Of its name in n8n, under which it reports even if its monitor has another.
    own_slug TEXT NOT NULL
);
CREATE INDEX n8n_workflow_by_slug ON n8n_workflow (own_slug);
CREATE UNIQUE INDEX n8n_workflow_by_id ON n8n_workflow (workflow_id, instance);
CREATE INDEX n8n_workflow_by_instance ON n8n_workflow (instance);

-- What a workflow has reported of a run that no poll has found yet.
CREATE TABLE n8n_report (
    subject_id BIGINT NOT NULL,
    rid TEXT NOT NULL,
    outcome TEXT NOT NULL,
    counts TEXT NOT NULL, -- JSON
    at BIGINT NOT NULL,
    PRIMARY KEY (subject_id, rid)
);
