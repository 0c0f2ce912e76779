-- A message that its channel lets flowwatch answer and change: one in Slack's app, or an alert in PagerDuty.
CREATE TABLE posted (
    alert_id BIGINT NOT NULL,
    destination TEXT NOT NULL,
    subject_id BIGINT NOT NULL,
    message_id TEXT NOT NULL,
    -- The later alerts about its incident go under it.
    starts_thread BOOLEAN NOT NULL,
    -- It changes with its incident, whose end it does not show yet.
    is_following BOOLEAN NOT NULL,
    -- A hash of what it shows.
    shown TEXT NOT NULL,
    -- When to compare that with the truth.
    edit_at BIGINT,
    PRIMARY KEY (alert_id, destination)
);
CREATE INDEX posted_thread ON posted (subject_id, destination, alert_id) WHERE starts_thread;
CREATE INDEX posted_following ON posted (subject_id) WHERE is_following;
CREATE INDEX posted_to_edit ON posted (destination, edit_at) WHERE edit_at IS NOT NULL;

-- The latest press of each of an alert's buttons.
CREATE TABLE press (
    alert_id BIGINT NOT NULL,
    button TEXT NOT NULL,
    user_id TEXT NOT NULL,
    user_name TEXT NOT NULL,
    pressed_at BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (alert_id, button)
);
