-- pg_dump of a database that release 0.1.0 filled. It is never changed.
CREATE TABLE public.agent (
    alive_at bigint,
    leader text NOT NULL,
    lease_until bigint NOT NULL
);
CREATE TABLE public.alert (
    id bigint NOT NULL,
    subject_id bigint,
    route text NOT NULL,
    document text NOT NULL,
    urgent boolean NOT NULL,
    created_at bigint NOT NULL,
    undelivered boolean DEFAULT false NOT NULL,
    delivered_at bigint,
    via text
);
CREATE TABLE public.counter (
    name text NOT NULL,
    last bigint NOT NULL
);
CREATE TABLE public.daily (
    subject_id bigint NOT NULL,
    day bigint NOT NULL,
    runs bigint NOT NULL,
    failures bigint NOT NULL,
    timed bigint NOT NULL,
    duration_ms bigint NOT NULL,
    items bigint NOT NULL
);
CREATE TABLE public.delivery (
    alert_id bigint NOT NULL,
    destination text NOT NULL,
    role text NOT NULL,
    state text NOT NULL,
    alone boolean NOT NULL,
    queued_at bigint NOT NULL,
    not_before bigint DEFAULT 0 NOT NULL,
    committed boolean DEFAULT false NOT NULL,
    because text,
    failure text,
    delivered_at bigint
);
CREATE TABLE public.destination (
    name text NOT NULL,
    pace text NOT NULL
);
CREATE TABLE public.error (
    id bigint NOT NULL,
    subject_id bigint NOT NULL,
    fingerprint text NOT NULL,
    node text NOT NULL,
    message text NOT NULL,
    detail text NOT NULL,
    http_status bigint,
    url text,
    class text NOT NULL,
    count bigint NOT NULL,
    retry_count bigint NOT NULL,
    status text NOT NULL,
    notes text NOT NULL,
    first_seen_at bigint NOT NULL,
    last_seen_at bigint NOT NULL,
    resolved_at bigint,
    untold bigint NOT NULL,
    told_at bigint,
    quiet bigint NOT NULL,
    returned boolean NOT NULL
);
CREATE TABLE public.flowwatch_format (
    version bigint NOT NULL
);
CREATE TABLE public.idempotency_key (
    scope text NOT NULL,
    key text NOT NULL,
    workflow text NOT NULL,
    state text NOT NULL,
    claim bigint NOT NULL,
    lease_until bigint,
    payload text,
    changed_at bigint NOT NULL
);
CREATE TABLE public.incident (
    id bigint NOT NULL,
    subject_id bigint NOT NULL,
    kind text NOT NULL,
    detail text NOT NULL,
    opened_at bigint NOT NULL,
    acknowledged_at bigint,
    resolved_at bigint
);
CREATE TABLE public.job (
    name text NOT NULL,
    schedule text NOT NULL,
    next_at bigint
);
CREATE TABLE public.letter (
    id bigint NOT NULL,
    subject_id bigint NOT NULL,
    item_id text,
    status text NOT NULL,
    node text NOT NULL,
    error text NOT NULL,
    class text NOT NULL,
    http_status bigint,
    path text,
    urgent boolean NOT NULL,
    retry_count bigint NOT NULL,
    first_failed_at bigint NOT NULL,
    last_attempted_at bigint,
    owner text,
    notes text NOT NULL,
    merge_key text,
    payload_hash text,
    replay_hash text,
    pattern text NOT NULL,
    imported_row text,
    from_lease boolean NOT NULL,
    auto_attempts bigint NOT NULL,
    in_flight boolean NOT NULL,
    wake_at bigint,
    closed_at bigint,
    escalated boolean DEFAULT false NOT NULL
);
CREATE TABLE public.letter_body (
    letter_id bigint NOT NULL,
    payload text,
    replay_payload text
);
CREATE TABLE public.letter_event (
    id bigint NOT NULL,
    letter_id bigint NOT NULL,
    at bigint NOT NULL,
    event text NOT NULL,
    detail text NOT NULL,
    payload text
);
CREATE TABLE public.n8n_instance (
    instance text NOT NULL,
    serial bigint NOT NULL,
    memory text NOT NULL
);
CREATE TABLE public.n8n_report (
    subject_id bigint NOT NULL,
    rid text NOT NULL,
    outcome text NOT NULL,
    counts text NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE public.n8n_workflow (
    subject_id bigint NOT NULL,
    instance text NOT NULL,
    workflow_id text NOT NULL,
    own_slug text NOT NULL
);
CREATE TABLE public.occurrence (
    id bigint NOT NULL,
    error_id bigint NOT NULL,
    subject_id bigint NOT NULL,
    execution text,
    passes_on text,
    at bigint NOT NULL,
    message text NOT NULL,
    url text
);
CREATE TABLE public.run (
    id bigint NOT NULL,
    subject_id bigint NOT NULL,
    previous bigint NOT NULL,
    number bigint NOT NULL,
    rid text,
    outcome text NOT NULL,
    problem text,
    exit_status bigint,
    ended_at bigint NOT NULL,
    duration_ms bigint,
    total bigint,
    succeeded bigint,
    failed bigint,
    skipped bigint
);
CREATE TABLE public.run_log (
    subject_id bigint NOT NULL,
    number bigint NOT NULL,
    log text NOT NULL
);
CREATE TABLE public.silence (
    id bigint NOT NULL,
    patterns text NOT NULL,
    reason text NOT NULL,
    created_at bigint NOT NULL,
    ends_at bigint NOT NULL
);
CREATE TABLE public.stranger (
    slug text NOT NULL,
    seen_at bigint NOT NULL
);
CREATE TABLE public.subject (
    id bigint NOT NULL,
    type text NOT NULL,
    slug text NOT NULL,
    name text NOT NULL,
    origin text NOT NULL,
    rules text NOT NULL,
    state text NOT NULL,
    status text NOT NULL,
    wake_at bigint,
    held boolean NOT NULL
);
INSERT INTO public.agent VALUES (1799053821000, 'e1dc617678c65609', 1799053831000);
INSERT INTO public.alert VALUES (1, 5, '', '{"event":"opened","kind":"count","subject":"Too few rows","incident_id":1,"title":"Too few rows has a wrong count","fields":[{"label":"Expected","value":"at least 10"},{"label":"Seen","value":"3"},{"label":"Since","value":"2027-01-04 10:00:00 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:00:00Z","urgent":false}', false, 1799053200000, false, 1799053200000, 'slack');
INSERT INTO public.alert VALUES (2, NULL, '', '{"event":"notice","kind":"n8n","subject":"prod","incident_id":null,"title":"prod is connected: watching 2 workflows","fields":[],"sections":[{"heading":"","lines":["Contacts: event-driven","Sync: At minute 0 past every hour (UTC)"]}],"links":[],"at":"2027-01-04T09:00:00Z","urgent":false}', false, 1799053200000, false, 1799053200000, 'slack');
INSERT INTO public.alert VALUES (3, 2, 'acme', '{"event":"opened","kind":"failed","subject":"Flapper","incident_id":2,"title":"Flapper failed","fields":[{"label":"Expected","value":"a successful run"},{"label":"Seen","value":"the run reported failure"},{"label":"Since","value":"2027-01-04 10:00:00 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:00:00Z","urgent":false}', false, 1799053200000, false, 1799053200000, 'slack');
INSERT INTO public.alert VALUES (4, 2, 'acme', '{"event":"resolved","kind":"failed","subject":"Flapper","incident_id":2,"title":"Flapper has recovered","fields":[{"label":"Seen","value":"a good run"},{"label":"Since","value":"2027-01-04 10:00:01 CET"},{"label":"Was","value":"failed for 1s, from 2027-01-04 10:00:00 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:00:01Z","urgent":false}', false, 1799053201000, false, 1799053201000, 'slack');
INSERT INTO public.alert VALUES (5, 2, 'acme', '{"event":"opened","kind":"failed","subject":"Flapper","incident_id":3,"title":"Flapper failed","fields":[{"label":"Expected","value":"a successful run"},{"label":"Seen","value":"the run reported failure"},{"label":"Since","value":"2027-01-04 10:00:02 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:00:02Z","urgent":false}', false, 1799053202000, false, 1799053202000, 'slack');
INSERT INTO public.alert VALUES (6, 2, 'acme', '{"event":"resolved","kind":"failed","subject":"Flapper","incident_id":3,"title":"Flapper has recovered","fields":[{"label":"Seen","value":"a good run"},{"label":"Since","value":"2027-01-04 10:00:03 CET"},{"label":"Was","value":"failed for 1s, from 2027-01-04 10:00:02 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:00:03Z","urgent":false}', false, 1799053203000, false, 1799053203000, 'slack');
INSERT INTO public.alert VALUES (7, 2, 'acme', '{"event":"opened","kind":"failed","subject":"Flapper","incident_id":4,"title":"Flapper is flapping","fields":[{"label":"Expected","value":"a successful run"},{"label":"Seen","value":"the run reported failure"},{"label":"Since","value":"2027-01-04 10:00:04 CET"}],"sections":[{"heading":"","lines":["It keeps failing and recovering. The next alert comes once it has stayed well, or unwell, for 1h."]}],"links":[],"at":"2027-01-04T09:00:04Z","urgent":false}', false, 1799053204000, false, 1799053204000, 'slack');
INSERT INTO public.alert VALUES (8, 10, '', '{"event":"notice","kind":"dead_letters","subject":"orders","incident_id":null,"title":"orders: 1 new dead letter","fields":[],"sections":[{"heading":"","lines":["Letter 1, item 1: Post: HTTP 503"]}],"links":[],"at":"2027-01-04T09:00:06Z","urgent":false}', false, 1799053206000, false, 1799053206000, 'slack');
INSERT INTO public.alert VALUES (9, 10, '', '{"event":"notice","kind":"dead_letters","subject":"orders","incident_id":null,"title":"orders: replay has stopped for 1 dead letter","fields":[],"sections":[{"heading":"","lines":["Letter 5, item 5 is uncertain (it may have arrived: HTTP 504). Check the target, then resolve it or set it to waiting."]}],"links":[],"at":"2027-01-04T09:00:06Z","urgent":false}', false, 1799053206000, false, 1799053206000, 'slack');
INSERT INTO public.alert VALUES (10, 10, '', '{"event":"opened","kind":"error","subject":"orders","incident_id":null,"title":"Workflow Failed","fields":[{"label":"Workflow","value":"orders"},{"label":"Failed Node","value":"Post"},{"label":"Error","value":"broke"},{"label":"Time","value":"2027-01-04 10:00:06 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:00:06Z","urgent":false}', false, 1799053206000, false, 1799053206000, 'slack');
INSERT INTO public.alert VALUES (11, 10, '', '{"event":"opened","kind":"error","subject":"orders","incident_id":null,"title":"Workflow Failed","fields":[{"label":"Workflow","value":"orders"},{"label":"Failed Node","value":"Get"},{"label":"Error","value":"Request failed with status code 401"},{"label":"Time","value":"2027-01-04 10:00:06 CET"}],"sections":[{"heading":"","lines":["The credential was refused. Renew the credential."]}],"links":[],"at":"2027-01-04T09:00:06Z","urgent":false}', false, 1799053206000, false, 1799053206000, 'slack');
INSERT INTO public.alert VALUES (12, 9, '', '{"event":"opened","kind":"error","subject":"Sync","incident_id":null,"title":"Workflow Failed","fields":[{"label":"Workflow","value":"Sync"},{"label":"Failed Node","value":"Update contact"},{"label":"Error","value":"Your request is invalid or could not be processed by the service"},{"label":"Time","value":"2027-01-04 10:00:30 CET"}],"sections":[{"heading":"","lines":["Validation failed"]}],"links":[{"label":"View Execution","url":"http://127.0.0.1:35585/workflow/w1/executions/2"}],"at":"2027-01-04T09:01:00Z","urgent":false}', false, 1799053260000, false, 1799053260000, 'slack');
INSERT INTO public.alert VALUES (13, 8, '', '{"event":"notice","kind":"dead_letters","subject":"Contacts","incident_id":null,"title":"Contacts: 1 new dead letter","fields":[],"sections":[{"heading":"","lines":["Letter 7, item 2: Update contact: 422 - \"{\\\"message\\\": \\\"Validation failed\\\", \\\"errors\\\": [{\\\"field\\\": \\\"email\\\", \\\"code\\\": \\\"invalid\\\"}]}\""]}],"links":[{"label":"Open in n8n","url":"http://127.0.0.1:35585/workflow/w2"}],"at":"2027-01-04T09:01:00Z","urgent":false}', false, 1799053260000, false, 1799053260000, 'slack');
INSERT INTO public.alert VALUES (14, 11, '', '{"event":"opened","kind":"failed","subject":"weekly","incident_id":7,"title":"weekly failed","fields":[{"label":"Expected","value":"a successful run"},{"label":"Seen","value":"the run reported failure"},{"label":"Since","value":"2027-01-04 10:10:06 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:10:06Z","urgent":false}', false, 1799053806000, false, 1799053806000, 'email');
INSERT INTO public.alert VALUES (15, 12, '', '{"event":"opened","kind":"failed","subject":"nightly","incident_id":8,"title":"nightly failed","fields":[{"label":"Expected","value":"a successful run"},{"label":"Seen","value":"exit status 3"},{"label":"Since","value":"2027-01-04 10:10:11 CET"}],"sections":[{"heading":"End of the log","lines":["disk full"]}],"links":[],"at":"2027-01-04T09:10:11Z","urgent":false}', false, 1799053811000, false, NULL, NULL);
INSERT INTO public.alert VALUES (16, 11, '', '{"event":"resolved","kind":"failed","subject":"weekly","incident_id":7,"title":"weekly has recovered","fields":[{"label":"Seen","value":"a good run"},{"label":"Since","value":"2027-01-04 10:10:16 CET"},{"label":"Was","value":"failed for 10s, from 2027-01-04 10:10:06 CET"}],"sections":[],"links":[],"at":"2027-01-04T09:10:16Z","urgent":false}', false, 1799053816000, false, NULL, NULL);
INSERT INTO public.counter VALUES ('claim', 2);
INSERT INTO public.counter VALUES ('silence', 1);
INSERT INTO public.counter VALUES ('error', 3);
INSERT INTO public.counter VALUES ('occurrence', 4);
INSERT INTO public.counter VALUES ('letter', 7);
INSERT INTO public.counter VALUES ('letter_event', 17);
INSERT INTO public.counter VALUES ('subject', 12);
INSERT INTO public.counter VALUES ('incident', 8);
INSERT INTO public.counter VALUES ('alert', 16);
INSERT INTO public.counter VALUES ('run', 17);
INSERT INTO public.counter VALUES ('rolled_up', 17);
INSERT INTO public.daily VALUES (1, 20822, 6, 0, 0, 0, 6000);
INSERT INTO public.daily VALUES (2, 20822, 5, 3, 0, 0, 0);
INSERT INTO public.daily VALUES (3, 20822, 1, 1, 0, 0, 0);
INSERT INTO public.daily VALUES (8, 20822, 1, 0, 1, 0, 0);
INSERT INTO public.daily VALUES (9, 20822, 1, 1, 1, 0, 0);
INSERT INTO public.daily VALUES (11, 20822, 2, 1, 0, 0, 0);
INSERT INTO public.daily VALUES (12, 20822, 1, 1, 0, 0, 0);
INSERT INTO public.delivery VALUES (1, 'slack', 'chat', 'delivered', false, 1799053200000, 0, false, NULL, NULL, 1799053200000);
INSERT INTO public.delivery VALUES (2, 'slack', 'chat', 'delivered', false, 1799053200000, 0, false, NULL, NULL, 1799053200000);
INSERT INTO public.delivery VALUES (1, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053200000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (2, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053200000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (3, 'slack (acme)', 'chat', 'delivered', false, 1799053200000, 0, false, NULL, NULL, 1799053200000);
INSERT INTO public.delivery VALUES (3, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053200000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (4, 'slack (acme)', 'chat', 'delivered', false, 1799053201000, 0, false, NULL, NULL, 1799053201000);
INSERT INTO public.delivery VALUES (4, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053201000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (5, 'slack (acme)', 'chat', 'delivered', false, 1799053202000, 0, false, NULL, NULL, 1799053202000);
INSERT INTO public.delivery VALUES (5, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053202000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (6, 'slack (acme)', 'chat', 'delivered', false, 1799053203000, 0, false, NULL, NULL, 1799053203000);
INSERT INTO public.delivery VALUES (6, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053203000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (7, 'slack (acme)', 'chat', 'delivered', false, 1799053204000, 0, false, NULL, NULL, 1799053204000);
INSERT INTO public.delivery VALUES (7, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053204000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (8, 'slack', 'chat', 'delivered', false, 1799053206000, 0, false, NULL, NULL, 1799053206000);
INSERT INTO public.delivery VALUES (9, 'slack', 'chat', 'delivered', false, 1799053206000, 0, false, NULL, NULL, 1799053206000);
INSERT INTO public.delivery VALUES (10, 'slack', 'chat', 'delivered', false, 1799053206000, 0, false, NULL, NULL, 1799053206000);
INSERT INTO public.delivery VALUES (11, 'slack', 'chat', 'delivered', false, 1799053206000, 0, false, NULL, NULL, 1799053206000);
INSERT INTO public.delivery VALUES (8, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053206000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (9, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053206000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (10, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053206000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (11, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053206000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (12, 'slack', 'chat', 'delivered', false, 1799053260000, 0, false, NULL, NULL, 1799053260000);
INSERT INTO public.delivery VALUES (13, 'slack', 'chat', 'delivered', false, 1799053260000, 0, false, NULL, NULL, 1799053260000);
INSERT INTO public.delivery VALUES (12, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053260000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (13, 'email ops@example.com', 'fallback', 'cancelled', false, 1799053260000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (14, 'email ops@example.com', 'fallback', 'delivered', false, 1799053806000, 0, true, 'Slack refused it: HTTP 404 no_service', NULL, 1799053806000);
INSERT INTO public.delivery VALUES (14, 'slack', 'chat', 'cancelled', false, 1799053806000, 1799057406000, true, NULL, 'HTTP 404 no_service', NULL);
INSERT INTO public.delivery VALUES (15, 'slack', 'chat', 'pending', false, 1799053811000, 1799057411000, true, NULL, 'HTTP 404 no_service', NULL);
INSERT INTO public.delivery VALUES (16, 'email ops@example.com', 'fallback', 'standby', false, 1799053816000, 0, false, NULL, NULL, NULL);
INSERT INTO public.delivery VALUES (15, 'email ops@example.com', 'fallback', 'pending', false, 1799053811000, 0, true, 'Slack refused it: HTTP 404 no_service', 'SMTP transient error (451): busy', NULL);
INSERT INTO public.delivery VALUES (16, 'slack', 'chat', 'pending', false, 1799053816000, 0, false, NULL, 'HTTP 503', NULL);
INSERT INTO public.destination VALUES ('slack (acme)', '{"rested_at":"2027-01-04T09:05:00Z","next_at":"2027-01-04T09:00:05Z","failures":0,"trying_since":null,"last_failure":null}');
INSERT INTO public.destination VALUES ('email ops@example.com', '{"rested_at":"2027-01-04T09:11:06Z","next_at":"2027-01-04T09:10:28Z","failures":4,"trying_since":"2027-01-04T09:10:11Z","last_failure":"SMTP transient error (451): busy"}');
INSERT INTO public.destination VALUES ('slack', '{"rested_at":"2027-01-04T09:03:00Z","next_at":"2027-01-04T09:10:24.542Z","failures":3,"trying_since":"2027-01-04T09:10:16Z","last_failure":"HTTP 503"}');
INSERT INTO public.error VALUES (1, 10, 'GsA0OHwKQFPEfu9oouyjYfTc', 'Post', 'broke', '', NULL, NULL, 'unknown', 2, 0, 'failed', '', 1799053206000, 1799053206000, NULL, 1, 1799053206000, 3600000, false);
INSERT INTO public.error VALUES (2, 10, 'Bf31EVETUfwSCaeyn7VMPTcZ', 'Get', 'Request failed with status code 401', '', 401, NULL, 'auth', 1, 0, 'resolved', 'renewed', 1799053206000, 1799053206000, 1799053206000, 0, 1799053206000, 3600000, false);
INSERT INTO public.error VALUES (3, 9, 'rASTPrQW8S5Kxp6hXLhqI0p5', 'Update contact', 'Your request is invalid or could not be processed by the service', 'Validation failed', 422, 'http://127.0.0.1:35585/workflow/w1/executions/2', 'permanent', 1, 0, 'failed', '', 1799053230000, 1799053230000, NULL, 0, 1799053260000, 3600000, false);
INSERT INTO public.flowwatch_format VALUES (1);
INSERT INTO public.idempotency_key VALUES ('orders', 'done', 'orders', 'done', 0, NULL, NULL, 1799053206000);
INSERT INTO public.idempotency_key VALUES ('orders', 'held', 'orders', 'claimed', 2, 1799055006000, '{"held":true}', 1799053206000);
INSERT INTO public.incident VALUES (2, 2, 'failed', 'Expected a successful run. Seen: the run reported failure.', 1799053200000, NULL, 1799053201000);
INSERT INTO public.incident VALUES (3, 2, 'failed', 'Expected a successful run. Seen: the run reported failure.', 1799053202000, NULL, 1799053203000);
INSERT INTO public.incident VALUES (4, 2, 'failed', 'Expected a successful run. Seen: the run reported failure.', 1799053204000, NULL, NULL);
INSERT INTO public.incident VALUES (5, 3, 'failed', 'Expected a successful run. Seen: the run reported failure.', 1799053205000, NULL, NULL);
INSERT INTO public.incident VALUES (1, 5, 'count', 'Expected at least 10. Seen: 3.', 1799053200000, 1799053206000, NULL);
INSERT INTO public.incident VALUES (6, 9, 'failed', 'Expected a successful run. Seen: Update contact: Your request is invalid or could not be processed by the service.', 1799053260000, NULL, NULL);
INSERT INTO public.incident VALUES (8, 12, 'failed', 'Expected a successful run. Seen: exit status 3.', 1799053811000, NULL, NULL);
INSERT INTO public.incident VALUES (7, 11, 'failed', 'Expected a successful run. Seen: the run reported failure.', 1799053806000, NULL, 1799053816000);
INSERT INTO public.job VALUES ('digest', 'cron 0 8 * * * (Europe/Berlin)', 1799132400000);
INSERT INTO public.job VALUES ('check too-few-rows', 'every 15m', 1799054100000);
INSERT INTO public.job VALUES ('check rows', 'every 15m', 1799054100000);
INSERT INTO public.job VALUES ('chores', 'every 1m', 1799053860000);
INSERT INTO public.job VALUES ('n8n prod', 'every 1m', 1799053860000);
INSERT INTO public.letter VALUES (1, 10, '1', 'waiting', 'Post', 'HTTP 503', 'transient', 503, NULL, false, 0, 1799053206000, NULL, NULL, '', 'item a4ayc_80_OGda4BO_1o_V0et', 'DErwqfCVoEpXGGKE8Nq0H_7D', NULL, 'DzmunnOubTg2SEPtGFlVb54D', NULL, false, 0, false, NULL, NULL, false);
INSERT INTO public.letter VALUES (2, 10, '2', 'waiting', 'Post', 'HTTP 503', 'transient', 503, NULL, false, 0, 1799053206000, NULL, 'accounts', 'corrected', 'item 1HNeOiZeFu7gP1lxi5tdAwGc', 'yeQ71mCqOVF_PdIotiKB6P8J', 'Ou-_HxywO-mAuP0Fw5P0y6t7', 'DzmunnOubTg2SEPtGFlVb54D', NULL, false, 0, false, NULL, NULL, false);
INSERT INTO public.letter VALUES (3, 10, '3', 'resolved', 'Post', 'HTTP 503', 'transient', 503, NULL, false, 1, 1799053206000, 1799053206000, NULL, '', 'item TgdAhWK-24tgzgXB3s_jrRa3', '8xMuodebFOSu0oFDelGXQM_b', NULL, 'DzmunnOubTg2SEPtGFlVb54D', NULL, false, 0, false, NULL, 1799053206000, false);
INSERT INTO public.letter VALUES (4, 10, '4', 'abandoned', 'Post', 'HTTP 503', 'transient', 503, NULL, false, 0, 1799053206000, NULL, NULL, '', 'item SyJ3d9TdH8Ycb4hPSGQdArTR', '5kz6pc8HQdntSzOGV6PBh_NW', NULL, 'DzmunnOubTg2SEPtGFlVb54D', NULL, false, 0, false, NULL, 1799053206000, false);
INSERT INTO public.letter VALUES (5, 10, '5', 'uncertain', 'Post', 'HTTP 503', 'transient', 503, NULL, false, 1, 1799053206000, 1799053206000, NULL, '', 'item 7y0SfeN7lCuq0GFF5UsMYZof', 'tagkyCA7sAWo6RP8T1y4ntL-', NULL, 'DzmunnOubTg2SEPtGFlVb54D', NULL, false, 0, false, NULL, NULL, false);
INSERT INTO public.letter VALUES (6, 10, '6', 'replaying', 'Post', 'HTTP 503', 'transient', 503, NULL, false, 1, 1799053206000, 1799053206000, NULL, '', 'item 5_bAEXdujbfNMwtUF0_Xb30C', 'IK77nPcqezh-Rbi-fNITc75c', NULL, 'DzmunnOubTg2SEPtGFlVb54D', NULL, false, 0, false, 1799054106000, NULL, false);
INSERT INTO public.letter VALUES (7, 8, '2', 'waiting', 'Update contact', '422 - "{\"message\": \"Validation failed\", \"errors\": [{\"field\": \"email\", \"code\": \"invalid\"}]}"', 'permanent', 422, NULL, false, 0, 1799053260000, NULL, NULL, '', 'item 1HNeOiZeFu7gP1lxi5tdAwGc', 'HgGM776HA4EoJ29s7w65uf_J', NULL, '8ws_tN2OtDjnhgGsuEn4Kovo', NULL, false, 0, false, NULL, NULL, false);
INSERT INTO public.letter_body VALUES (1, '{"city":"Zürich","n":1,"total":1.5}', NULL);
INSERT INTO public.letter_body VALUES (3, '{"city":"Zürich","n":3,"total":1.5}', NULL);
INSERT INTO public.letter_body VALUES (4, '{"city":"Zürich","n":4,"total":1.5}', NULL);
INSERT INTO public.letter_body VALUES (5, '{"city":"Zürich","n":5,"total":1.5}', NULL);
INSERT INTO public.letter_body VALUES (6, '{"city":"Zürich","n":6,"total":1.5}', NULL);
INSERT INTO public.letter_body VALUES (2, '{"city":"Zürich","n":2,"total":1.5}', '{"total":2}');
INSERT INTO public.letter_body VALUES (7, '{"id":2,"status":422}', NULL);
INSERT INTO public.letter_event VALUES (1, 1, 1799053206000, 'filed', 'HTTP 503', NULL);
INSERT INTO public.letter_event VALUES (2, 2, 1799053206000, 'filed', 'HTTP 503', NULL);
INSERT INTO public.letter_event VALUES (3, 3, 1799053206000, 'filed', 'HTTP 503', NULL);
INSERT INTO public.letter_event VALUES (4, 4, 1799053206000, 'filed', 'HTTP 503', NULL);
INSERT INTO public.letter_event VALUES (5, 5, 1799053206000, 'filed', 'HTTP 503', NULL);
INSERT INTO public.letter_event VALUES (6, 6, 1799053206000, 'filed', 'HTTP 503', NULL);
INSERT INTO public.letter_event VALUES (7, 2, 1799053206000, 'edited', 'replay_payload set', '{"total":2}');
INSERT INTO public.letter_event VALUES (8, 2, 1799053206000, 'assigned', 'to accounts', NULL);
INSERT INTO public.letter_event VALUES (9, 2, 1799053206000, 'noted', 'corrected', NULL);
INSERT INTO public.letter_event VALUES (10, 3, 1799053206000, 'replayed', 'by hand', NULL);
INSERT INTO public.letter_event VALUES (11, 3, 1799053206000, 'answered', 'the target accepted it', NULL);
INSERT INTO public.letter_event VALUES (12, 4, 1799053206000, 'status', 'set from waiting to abandoned', NULL);
INSERT INTO public.letter_event VALUES (13, 5, 1799053206000, 'replayed', 'by hand', NULL);
INSERT INTO public.letter_event VALUES (14, 5, 1799053206000, 'answered', 'it may have arrived: HTTP 504', NULL);
INSERT INTO public.letter_event VALUES (15, 6, 1799053206000, 'replayed', 'by hand', NULL);
INSERT INTO public.letter_event VALUES (16, 6, 1799053206000, 'answered', 'the target received it; waiting for the commit of its key', NULL);
INSERT INTO public.letter_event VALUES (17, 7, 1799053260000, 'filed', '422 - "{\"message\": \"Validation failed\", \"errors\": [{\"field\": \"email\", \"code\": \"invalid\"}]}"', NULL);
INSERT INTO public.n8n_instance VALUES ('prod', 23, '{"cursor":{"settled":4,"highs":[4,4],"taken":[],"open":{"4":false},"newest":"2027-01-04T09:00:40Z"},"zone":"America/New_York","zone_read_at":null,"saves_successes":true,"told_unsaved":false,"tuned":{"Hook":"w2"},"missed":[]}');
INSERT INTO public.n8n_report VALUES (8, '4', 'success', '{"total":{"Read":9},"succeeded":"Absent","failed":"Absent","skipped":"Absent"}', 1799053816000);
INSERT INTO public.n8n_workflow VALUES (8, 'prod', 'w2', 'hook');
INSERT INTO public.n8n_workflow VALUES (9, 'prod', 'w1', 'sync');
INSERT INTO public.occurrence VALUES (1, 1, 10, NULL, NULL, 1799053206000, 'broke', NULL);
INSERT INTO public.occurrence VALUES (2, 1, 10, NULL, NULL, 1799053206000, 'broke', NULL);
INSERT INTO public.occurrence VALUES (3, 2, 10, NULL, NULL, 1799053206000, 'Request failed with status code 401', NULL);
INSERT INTO public.occurrence VALUES (4, 3, 9, 'w1/2', NULL, 1799053230000, 'Your request is invalid or could not be processed by the service', 'http://127.0.0.1:35585/workflow/w1/executions/2');
INSERT INTO public.run VALUES (1, 1, 0, 1, NULL, 'success', NULL, NULL, 1799053200000, NULL, 1000, NULL, NULL, NULL);
INSERT INTO public.run VALUES (2, 1, 1, 2, NULL, 'success', NULL, NULL, 1799053200000, NULL, 1000, NULL, NULL, NULL);
INSERT INTO public.run VALUES (3, 1, 2, 3, NULL, 'success', NULL, NULL, 1799053200000, NULL, 1000, NULL, NULL, NULL);
INSERT INTO public.run VALUES (4, 1, 3, 4, NULL, 'success', NULL, NULL, 1799053200000, NULL, 1000, NULL, NULL, NULL);
INSERT INTO public.run VALUES (5, 1, 4, 5, NULL, 'success', NULL, NULL, 1799053200000, NULL, 1000, NULL, NULL, NULL);
INSERT INTO public.run VALUES (6, 1, 5, 6, NULL, 'success', NULL, NULL, 1799053200000, NULL, 1000, NULL, NULL, NULL);
INSERT INTO public.run VALUES (7, 2, 0, 1, NULL, 'failure', 'failed', NULL, 1799053200000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (8, 2, 7, 2, NULL, 'success', NULL, NULL, 1799053201000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (9, 2, 8, 3, NULL, 'failure', 'failed', NULL, 1799053202000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (10, 2, 9, 4, NULL, 'success', NULL, NULL, 1799053203000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (11, 2, 10, 5, NULL, 'failure', 'failed', NULL, 1799053204000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (12, 3, 0, 1, NULL, 'failure', 'failed', NULL, 1799053205000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (13, 9, 0, 1, '2', 'failure', 'failed', NULL, 1799053230000, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (14, 8, 0, 1, '3', 'success', NULL, NULL, 1799053240000, 0, NULL, NULL, 1, NULL);
INSERT INTO public.run VALUES (15, 11, 0, 1, NULL, 'failure', 'failed', NULL, 1799053806000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (16, 12, 0, 1, NULL, 'failure', 'failed', 3, 1799053811000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run VALUES (17, 11, 15, 2, NULL, 'success', NULL, NULL, 1799053816000, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.run_log VALUES (1, 1, 'a log');
INSERT INTO public.run_log VALUES (1, 2, 'a log');
INSERT INTO public.run_log VALUES (1, 3, 'a log');
INSERT INTO public.run_log VALUES (1, 4, 'a log');
INSERT INTO public.run_log VALUES (1, 5, 'a log');
INSERT INTO public.run_log VALUES (1, 6, 'a log');
INSERT INTO public.run_log VALUES (12, 1, 'disk full');
INSERT INTO public.silence VALUES (1, '["tag:dev"]', 'testing', 1799053206000, 1799139606000);
INSERT INTO public.stranger VALUES ('nobody', 1799053206000);
INSERT INTO public.subject VALUES (7, 'check', 'prod', 'prod', 'file', '{"schedule":{"every":"1m"},"tolerate":2,"tags":["prod"]}', '{"check":{"value":2,"checked_at":"2027-01-04T09:10:00Z"}}', 'ok', NULL, false);
INSERT INTO public.subject VALUES (4, 'check', 'rows', 'Rows', 'file', '{"schedule":{"every":"15m"}}', '{"check":{"value":3,"checked_at":"2027-01-04T09:00:00Z"}}', 'ok', NULL, false);
INSERT INTO public.subject VALUES (6, 'check', 'key', 'Key', 'file', '{"expiry":{"at":"2027-12-31T23:00:00Z","warn":"14d"}}', '{"check":{"value":"2027-12-31T23:00:00Z","checked_at":"2027-01-04T09:00:00Z"}}', 'ok', 1829084400000, false);
INSERT INTO public.subject VALUES (5, 'check', 'too-few-rows', 'Too few rows', 'file', '{"schedule":{"every":"15m"}}', '{"check":{"value":3,"checked_at":"2027-01-04T09:00:00Z","bad_streak":1},"incident":{"id":1,"opened_at":"2027-01-04T09:00:00Z","acknowledged_at":"2027-01-04T09:00:06Z","trouble":{"kind":"count","expected":"at least 10","seen":"3"}},"told":{"status":{"known":["count"],"told_at":"2027-01-04T09:00:00Z","openings":["2027-01-04T09:00:00Z"],"changed_at":"2027-01-04T09:00:00Z"}}}', 'count', 1799139600000, false);
INSERT INTO public.subject VALUES (8, 'monitor', 'contacts', 'Contacts', 'n8n', '{"tags":["prod"],"n8n":{"instance":"prod","workflow_id":"w2","url":"http://127.0.0.1:35585/workflow/w2"}}', '{"monitor":{"last_run_at":"2027-01-04T09:00:40Z","last_success_at":"2027-01-04T09:00:40Z","good_duration":"0s"},"runs":{"count":1,"last":14,"last_good":14},"polled":{"triggered_at":"2027-01-04T09:00:50Z","sampled_at":"2027-01-04T09:01:00Z","swallowed":{"at":"2027-01-04T09:01:00Z","items":1,"first":"Update contact: 422 - \"{\\\"message\\\": \\\"Validation failed\\\", \\\"errors\\\": [{\\\"field\\\": \\\"email\\\", \\\"code\\\": \\\"invalid\\\"}]}\""}},"told":{"letters":{"new":{"told_at":"2027-01-04T09:01:00Z"}}}}', 'ok', NULL, false);
INSERT INTO public.subject VALUES (9, 'monitor', 'sync', 'Sync', 'n8n', '{"schedule":{"cron":["0 * * * *","UTC"]},"grace":"1h","tags":["prod"],"n8n":{"instance":"prod","workflow_id":"w1","url":"http://127.0.0.1:35585/workflow/w1"}}', '{"monitor":{"last_run_at":"2027-01-04T09:00:30Z","last_success_at":"2027-01-04T09:00:00Z","due_at":"2027-01-04T10:00:00Z","bad_streak":1,"arrivals":["2027-01-04T09:00:30Z"]},"runs":{"count":1,"last":13,"last_good":0},"polled":{"triggered_at":"2027-01-04T09:00:00Z","failed_with":3},"incident":{"id":6,"opened_at":"2027-01-04T09:01:00Z","trouble":{"kind":"failed","expected":"a successful run","seen":"Update contact: Your request is invalid or could not be processed by the service","logged":true}},"told":{"status":{"known":["failed"],"told_at":"2027-01-04T09:01:00Z","changed_at":"2027-01-04T09:01:00Z","spoken_for_at":"2027-01-04T09:01:00Z"},"errors":{"told_at":"2027-01-04T09:01:00Z","told_new":1,"window_from":"2027-01-04T09:01:00Z"}}}', 'failed', NULL, false);
INSERT INTO public.subject VALUES (12, 'monitor', 'nightly', 'nightly', 'ping', '{"schedule":{"cron":["0 3 * * *","Europe/Berlin"]}}', '{"monitor":{"last_run_at":"2027-01-04T09:10:11Z","due_at":"2027-01-05T02:00:00Z","bad_streak":1,"arrivals":["2027-01-04T09:10:11Z"]},"runs":{"count":1,"last":16,"last_good":0},"incident":{"id":8,"opened_at":"2027-01-04T09:10:11Z","trouble":{"kind":"failed","expected":"a successful run","seen":"exit status 3","log":"disk full\n"}},"told":{"status":{"known":["failed"],"told_at":"2027-01-04T09:10:11Z","openings":["2027-01-04T09:10:11Z"],"changed_at":"2027-01-04T09:10:11Z"}}}', 'failed', 1799118000000, false);
INSERT INTO public.subject VALUES (2, 'monitor', 'flapper', 'Flapper', 'file', '{"tags":["acme"]}', '{"monitor":{"last_run_at":"2027-01-04T09:00:04Z","last_success_at":"2027-01-04T09:00:03Z","bad_streak":1},"runs":{"count":5,"last":11,"last_good":10},"incident":{"id":4,"opened_at":"2027-01-04T09:00:04Z","trouble":{"kind":"failed","expected":"a successful run","seen":"the run reported failure"}},"told":{"status":{"known":["failed"],"told_at":"2027-01-04T09:00:04Z","flapping":true,"openings":["2027-01-04T09:00:00Z","2027-01-04T09:00:02Z","2027-01-04T09:00:04Z"],"changed_at":"2027-01-04T09:00:04Z"}}}', 'failed', 1799056804000, false);
INSERT INTO public.subject VALUES (11, 'monitor', 'weekly', 'weekly', 'ping', '{"schedule":{"every":"7d"}}', '{"monitor":{"last_run_at":"2027-01-04T09:10:16Z","last_success_at":"2027-01-04T09:10:16Z","due_at":"2027-01-11T09:10:16Z"},"runs":{"count":2,"last":17,"last_good":17},"told":{"status":{"told_at":"2027-01-04T09:10:16Z","openings":["2027-01-04T09:10:06Z"],"changed_at":"2027-01-04T09:10:16Z"}}}', 'ok', 1799140206000, false);
INSERT INTO public.subject VALUES (1, 'monitor', 'job', 'Job', 'file', '{"schedule":{"every":"1h"},"max_runtime":"30m","expect":{"min":1,"max":5000,"max_failed":"5%","max_drop":"80%"}}', '{"monitor":{"last_run_at":"2027-01-04T09:00:00Z","last_success_at":"2027-01-04T09:00:00Z","due_at":"2027-01-04T10:00:00Z","starts":[{"rid":"seventh","first":"2027-01-04T09:10:16Z","latest":"2027-01-04T09:10:16Z","settled":false,"shields":true}],"baseline":[1000,1000,1000,1000,1000,1000]},"runs":{"count":6,"last":6,"last_good":6}}', 'ok', 1799055616000, false);
INSERT INTO public.subject VALUES (10, 'monitor', 'orders', 'orders', 'implied', '{}', '{"told":{"errors":{"tell_at":"2027-01-04T10:00:06Z","told_at":"2027-01-04T09:00:06Z","told_new":2,"window_from":"2027-01-04T09:00:06Z"},"letters":{"new":{"count":5,"lines":[[2,"Letter 2, item 2: Post: HTTP 503"],[3,"Letter 3, item 3: Post: HTTP 503"],[4,"Letter 4, item 4: Post: HTTP 503"],[5,"Letter 5, item 5: Post: HTTP 503"],[6,"Letter 6, item 6: Post: HTTP 503"]],"told_at":"2027-01-04T09:00:06Z"},"stalled":{"told_at":"2027-01-04T09:00:06Z"}}}}', 'new', 1799056806000, false);
INSERT INTO public.subject VALUES (3, 'monitor', 'child', 'Child', 'file', '{"urgent":true,"depends_on":["flapper"]}', '{"monitor":{"last_run_at":"2027-01-04T09:00:05Z","bad_streak":1},"runs":{"count":1,"last":12,"last_good":0},"incident":{"id":5,"opened_at":"2027-01-04T09:00:05Z","trouble":{"kind":"failed","expected":"a successful run","seen":"the run reported failure"}},"told":{"status":{"openings":["2027-01-04T09:00:05Z"],"changed_at":"2027-01-04T09:00:05Z"}}}', 'failed', NULL, true);
ALTER TABLE ONLY public.alert
    ADD CONSTRAINT alert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.counter
    ADD CONSTRAINT counter_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.daily
    ADD CONSTRAINT daily_pkey PRIMARY KEY (subject_id, day);
ALTER TABLE ONLY public.delivery
    ADD CONSTRAINT delivery_pkey PRIMARY KEY (alert_id, destination);
ALTER TABLE ONLY public.destination
    ADD CONSTRAINT destination_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.error
    ADD CONSTRAINT error_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.idempotency_key
    ADD CONSTRAINT idempotency_key_pkey PRIMARY KEY (scope, key);
ALTER TABLE ONLY public.incident
    ADD CONSTRAINT incident_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.letter_body
    ADD CONSTRAINT letter_body_pkey PRIMARY KEY (letter_id);
ALTER TABLE ONLY public.letter_event
    ADD CONSTRAINT letter_event_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.letter
    ADD CONSTRAINT letter_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.n8n_instance
    ADD CONSTRAINT n8n_instance_pkey PRIMARY KEY (instance);
ALTER TABLE ONLY public.n8n_report
    ADD CONSTRAINT n8n_report_pkey PRIMARY KEY (subject_id, rid);
ALTER TABLE ONLY public.n8n_workflow
    ADD CONSTRAINT n8n_workflow_pkey PRIMARY KEY (subject_id);
ALTER TABLE ONLY public.occurrence
    ADD CONSTRAINT occurrence_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.run_log
    ADD CONSTRAINT run_log_pkey PRIMARY KEY (subject_id, number);
ALTER TABLE ONLY public.run
    ADD CONSTRAINT run_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.silence
    ADD CONSTRAINT silence_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stranger
    ADD CONSTRAINT stranger_pkey PRIMARY KEY (slug);
ALTER TABLE ONLY public.subject
    ADD CONSTRAINT subject_pkey PRIMARY KEY (id);
CREATE INDEX alert_by_delivery ON public.alert USING btree (delivered_at, undelivered, created_at);
CREATE INDEX alert_by_subject ON public.alert USING btree (subject_id, id);
CREATE INDEX daily_by_day ON public.daily USING btree (day);
CREATE INDEX delivery_pending ON public.delivery USING btree (destination, alert_id, not_before, alone) WHERE (state = 'pending'::text);
CREATE INDEX error_by_end ON public.error USING btree (resolved_at) WHERE (resolved_at IS NOT NULL);
CREATE UNIQUE INDEX error_by_fingerprint ON public.error USING btree (subject_id, fingerprint);
CREATE INDEX error_untold ON public.error USING btree (subject_id) WHERE (untold > 0);
CREATE INDEX incident_by_end ON public.incident USING btree (resolved_at) WHERE (resolved_at IS NOT NULL);
CREATE INDEX incident_by_subject ON public.incident USING btree (subject_id, id);
CREATE INDEX incident_open ON public.incident USING btree (id) WHERE (resolved_at IS NULL);
CREATE INDEX job_by_time ON public.job USING btree (next_at);
CREATE INDEX key_by_lease ON public.idempotency_key USING btree (lease_until, changed_at);
CREATE INDEX letter_by_age ON public.letter USING btree (subject_id, first_failed_at);
CREATE INDEX letter_by_end ON public.letter USING btree (closed_at) WHERE (closed_at IS NOT NULL);
CREATE INDEX letter_by_item ON public.letter USING btree (merge_key, payload_hash, subject_id) WHERE (merge_key IS NOT NULL);
CREATE INDEX letter_by_status ON public.letter USING btree (status, id);
CREATE INDEX letter_by_subject ON public.letter USING btree (subject_id, id);
CREATE INDEX letter_by_wake ON public.letter USING btree (wake_at) WHERE (wake_at IS NOT NULL);
CREATE INDEX letter_event_by_letter ON public.letter_event USING btree (letter_id, id);
CREATE INDEX letter_waiting ON public.letter USING btree (subject_id, pattern, first_failed_at, status, id) WHERE (status = ANY (ARRAY['waiting'::text, 'uncertain'::text]));
CREATE UNIQUE INDEX n8n_workflow_by_id ON public.n8n_workflow USING btree (workflow_id, instance);
CREATE INDEX n8n_workflow_by_instance ON public.n8n_workflow USING btree (instance);
CREATE INDEX n8n_workflow_by_slug ON public.n8n_workflow USING btree (own_slug);
CREATE INDEX occurrence_by_child ON public.occurrence USING btree (passes_on) WHERE (passes_on IS NOT NULL);
CREATE INDEX occurrence_by_error ON public.occurrence USING btree (error_id, id);
CREATE INDEX occurrence_by_time ON public.occurrence USING btree (at, error_id, subject_id);
CREATE UNIQUE INDEX occurrence_once ON public.occurrence USING btree (execution, subject_id) WHERE (execution IS NOT NULL);
CREATE INDEX run_by_rid ON public.run USING btree (subject_id, rid) WHERE (rid IS NOT NULL);
CREATE UNIQUE INDEX subject_by_slug ON public.subject USING btree (slug, type);
CREATE INDEX subject_by_wake ON public.subject USING btree (wake_at) WHERE (wake_at IS NOT NULL);
CREATE INDEX subject_held ON public.subject USING btree (id) WHERE held;
CREATE INDEX subject_self_registered ON public.subject USING btree (id) WHERE (origin = 'ping'::text);
