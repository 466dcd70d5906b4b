-- This only adds, so that workers of format 1 go on serving beside it.
ALTER TABLE jobs ADD sameness TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD twin TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD resume_within REAL NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD has_on_end INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD attempt INTEGER NOT NULL DEFAULT 1;
ALTER TABLE jobs ADD taker TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD appends INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD origin TEXT NOT NULL DEFAULT '';
CREATE INDEX ended ON jobs (substr(owner, 1, instr(owner, char(10))), state, kind, started_at)
WHERE state NOT IN ('running', 'expired');  -- By namespace first.
CREATE TABLE withdrawn (id TEXT PRIMARY KEY, until REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE owed_ends (job INTEGER PRIMARY KEY, end_due REAL NOT NULL);  -- By `position`.
CREATE VIEW format_2 AS SELECT 2;  -- Each format after the first leaves such a mark.
