-- What has been learned about a subject, apart from the present day, which its own row holds.
CREATE TABLE learned (
    subject_id BIGINT NOT NULL,
    part TEXT NOT NULL,
    content TEXT NOT NULL, -- JSON
    PRIMARY KEY (subject_id, part)
);
