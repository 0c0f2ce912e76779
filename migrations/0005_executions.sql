-- The failed n8n execution that a letter stands for.
ALTER TABLE letter ADD COLUMN execution TEXT; -- JSON
-- Until then, its workflow's good runs are read to see whether one did its work.
ALTER TABLE letter ADD COLUMN watch_until BIGINT;
CREATE INDEX letter_of_execution ON letter (subject_id, watch_until) WHERE execution IS NOT NULL AND closed_at IS NULL;

-- Every failed execution that belongs to a letter: the first, its retries, and its sub-workflows'.
CREATE TABLE letter_execution (
    instance TEXT NOT NULL,
    execution_id BIGINT NOT NULL,
    workflow_id TEXT NOT NULL,
    started_at BIGINT,
    letter_id BIGINT NOT NULL,
    error_id BIGINT,
    PRIMARY KEY (instance, execution_id)
);
CREATE INDEX execution_by_letter ON letter_execution (letter_id);
CREATE INDEX execution_by_error ON letter_execution (error_id, letter_id);

-- Good runs that may have done a letter's work. A row that has been read stays until no poll can bring it again.
CREATE TABLE good_run (
    instance TEXT NOT NULL,
    execution_id BIGINT NOT NULL,
    subject_id BIGINT NOT NULL,
    is_read BOOLEAN NOT NULL,
    PRIMARY KEY (instance, execution_id)
);

-- Nobody resolved it: its workflow recovered, and no letter of it was left.
ALTER TABLE error ADD COLUMN resolved_itself BOOLEAN NOT NULL DEFAULT FALSE;
