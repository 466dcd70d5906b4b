-- Each kind of write waits in a queue, and a trigger applies it as it leaves.
CREATE TEMP TABLE clock AS SELECT 0 AS now, 0 AS lease_now;
CREATE TEMP TABLE replies (step, reply);
CREATE TEMP TRIGGER batch AFTER UPDATE ON clock BEGIN
    DELETE FROM replies;
    DELETE FROM claims; DELETE FROM withdrawals; DELETE FROM renewals; DELETE FROM take_overs;
    DELETE FROM stops; DELETE FROM pieces; DELETE FROM finishes; DELETE FROM uses;
    DELETE FROM sweeps; DELETE FROM put_offs; DELETE FROM abandonments;
END;

-- `StoredJob.pass_time`. A lease from the future began before a reboot, and lapsed at the boot.
-- The margin is for this batch's clock, which was read before it had the lock.
CREATE TEMP VIEW overdue AS SELECT * FROM (
    SELECT position, id, owner, kind, state, used, due_at, now, lease_now,
        CASE WHEN lease_from > lease_now + 60 THEN resume_within ELSE lease_until END AS alive_until
    FROM clock CROSS JOIN jobs
) WHERE CASE state WHEN 'running' THEN alive_until <= lease_now ELSE due_at <= now END;
CREATE TEMP TRIGGER pass_time INSTEAD OF DELETE ON overdue BEGIN
    UPDATE jobs SET state = 'interrupted',
        ended_at = max(started_at, OLD.now - (OLD.lease_now - OLD.alive_until)),
        due_at = max(started_at, OLD.now - (OLD.lease_now - OLD.alive_until)) + keep
    WHERE position = OLD.position AND state = 'running';
    DELETE FROM chunks WHERE changes() AND position = OLD.position AND number >> 32 = 1;
    UPDATE jobs SET state = 'expired' WHERE position = OLD.position AND due_at <= OLD.now;
    DELETE FROM jobs WHERE position = OLD.position AND due_at <= OLD.now;
END;
CREATE TEMP TRIGGER expire AFTER UPDATE OF state ON main.jobs WHEN NEW.state = 'expired' BEGIN
    DELETE FROM answers WHERE position = OLD.position;
    DELETE FROM chunks WHERE position = OLD.position;
    UPDATE totals SET answers = answers - 1, size = size - OLD.size
    WHERE owner = OLD.owner AND OLD.used NOT NULL;
    DELETE FROM totals WHERE owner = OLD.owner AND answers = 0;
    UPDATE jobs SET progress = x'', origin = '', used = NULL, due_at = ended_at + keep + remember
    WHERE position = OLD.position;
END;
CREATE TEMP TRIGGER forget AFTER DELETE ON main.jobs WHEN OLD.has_on_end BEGIN
    DELETE FROM owed_ends WHERE job = OLD.position;
END;
CREATE TEMP TABLE sweeps (step, id);
CREATE TEMP TRIGGER sweep AFTER DELETE ON sweeps BEGIN DELETE FROM overdue WHERE id = OLD.id; END;

CREATE TEMP TABLE claims (
    step, id, owner, kind, route, credential, key, fingerprint, sameness, twin, cancellable,
    keep, remember, resume_within, has_on_end, origin, lease, max_running, has_room, request,
    attempt
);
CREATE TEMP TRIGGER claim AFTER DELETE ON claims BEGIN
    DELETE FROM overdue WHERE owner = OLD.owner AND kind = OLD.kind AND state = 'running' AND (
        SELECT count(*) FROM jobs WHERE owner = OLD.owner AND kind = OLD.kind AND state = 'running'
    ) >= OLD.max_running;
    INSERT INTO replies SELECT OLD.step, CASE
        WHEN EXISTS (SELECT 1 FROM withdrawn, clock WHERE id = OLD.id AND now < until)
            THEN 'no_room'
        WHEN EXISTS (SELECT 1 FROM jobs WHERE id = OLD.id)
            OR EXISTS (SELECT 1 FROM jobs WHERE owner = OLD.owner AND key = OLD.key AND key != '')
            OR max(CASE WHEN OLD.key = '' AND OLD.twin != ''
                THEN twin = OLD.twin AND credential = OLD.credential END)
            THEN 'found'
        WHEN count(*) >= OLD.max_running THEN 'account_full'
        WHEN OLD.has_room THEN 'started' ELSE 'no_room' END
    FROM jobs INDEXED BY running WHERE owner = OLD.owner AND kind = OLD.kind AND state = 'running';
    INSERT INTO jobs (
        id, owner, kind, route, credential, key, fingerprint, sameness, twin, cancellable,
        keep, remember, resume_within, has_on_end, origin, attempt, state, started_at, lease_from,
        lease_until
    ) SELECT OLD.id, OLD.owner, OLD.kind, OLD.route, OLD.credential, OLD.key, OLD.fingerprint,
        OLD.sameness, OLD.twin, OLD.cancellable, OLD.keep, OLD.remember, OLD.resume_within,
        OLD.has_on_end, OLD.origin, OLD.attempt, 'running', now, lease_now,
        lease_now + OLD.lease + OLD.resume_within
    FROM clock, replies WHERE replies.rowid = last_insert_rowid() AND reply = 'started';
    INSERT INTO chunks SELECT last_insert_rowid(), 1 << 32, OLD.request  -- `Blob.REQUEST` is 1.
    WHERE changes() AND length(OLD.request);
END;
CREATE TEMP TRIGGER owe_end AFTER INSERT ON main.jobs WHEN NEW.has_on_end BEGIN
    REPLACE INTO owed_ends VALUES (NEW.position, 0);
END;

CREATE TEMP TABLE withdrawals (step, id, known_for);
CREATE TEMP TRIGGER withdraw AFTER DELETE ON withdrawals BEGIN
    DELETE FROM overdue WHERE id = OLD.id;
    UPDATE jobs SET state = 'expired'
    WHERE id = OLD.id AND attempt = 1 AND state IN ('running', 'interrupted');
    DELETE FROM jobs WHERE id = OLD.id AND changes();
    DELETE FROM withdrawn WHERE until <= (SELECT now FROM clock);
    REPLACE INTO withdrawn SELECT OLD.id, now + OLD.known_for FROM clock
    WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE id = OLD.id);
END;

-- It names the jobs that may not simply go on.
CREATE TEMP TABLE renewals (step, id, attempt, progress, lease);
CREATE TEMP TRIGGER renew AFTER DELETE ON renewals BEGIN
    UPDATE jobs SET (ended_at, due_at) = (SELECT now, now + keep FROM clock)
    WHERE id = OLD.id AND attempt = OLD.attempt AND state = 'interrupted'
        AND due_at > (SELECT now FROM clock);
    UPDATE jobs SET progress = OLD.progress, (lease_from, lease_until) =
        (SELECT lease_now, lease_now + OLD.lease + resume_within FROM clock)
    WHERE id = OLD.id AND attempt = OLD.attempt AND state = 'running';
    INSERT INTO replies SELECT OLD.step, OLD.id
    WHERE NOT changes() OR (SELECT stop_requested FROM jobs WHERE id = OLD.id);
END;

-- A renewal since the taker looked has moved `lease_until`.
CREATE TEMP TABLE take_overs (step, id, attempt, lease_until, taker, lease, max_running);
CREATE TEMP TRIGGER take_over AFTER DELETE ON take_overs BEGIN
    DELETE FROM overdue WHERE OLD.max_running AND state = 'running'
        AND owner = (SELECT owner FROM jobs WHERE id = OLD.id);
    UPDATE jobs SET attempt = attempt + 1, taker = OLD.taker, state = 'running',
        (lease_from, lease_until) =
            (SELECT lease_now, lease_now + OLD.lease + resume_within FROM clock)
    WHERE (id, attempt, lease_until) = (OLD.id, OLD.attempt, OLD.lease_until)
        AND (state = 'running' OR state = 'interrupted' AND OLD.max_running > (
            SELECT count(*) FROM jobs AS other
            WHERE (other.owner, other.kind) = (jobs.owner, jobs.kind) AND other.state = 'running'
        ));
END;
CREATE TEMP TRIGGER reopen AFTER UPDATE OF attempt ON main.jobs WHEN OLD.state != 'running' BEGIN
    DELETE FROM answers WHERE position = OLD.position;
    UPDATE totals SET answers = answers - 1, size = size - OLD.size
    WHERE owner = OLD.owner AND OLD.used NOT NULL;
    DELETE FROM totals WHERE owner = OLD.owner AND answers = 0;
    UPDATE jobs SET used = NULL, size = 0, due_at = NULL WHERE position = OLD.position;
    REPLACE INTO owed_ends SELECT OLD.position, 0 WHERE OLD.has_on_end;
END;

-- It replies if the job is still as the caller read it.
CREATE TEMP TABLE put_offs (step, position, attempt, state, end_due, seconds);
CREATE TEMP TRIGGER age_first BEFORE DELETE ON put_offs BEGIN
    DELETE FROM overdue WHERE position = OLD.position;
END;
CREATE TEMP TRIGGER put_off AFTER DELETE ON put_offs WHEN EXISTS (
    SELECT 1 FROM jobs, owed_ends WHERE position = OLD.position AND job = position
        AND (attempt, end_due) = (OLD.attempt, OLD.end_due) AND state IN (OLD.state, 'expired')
) BEGIN
    DELETE FROM owed_ends WHERE job = OLD.position;
    INSERT INTO owed_ends SELECT OLD.position, now + OLD.seconds FROM clock
    WHERE OLD.seconds NOT NULL;
    INSERT INTO replies VALUES (OLD.step, 'put off');
END;

CREATE TEMP TABLE stops (step, id);
CREATE TEMP TRIGGER stop AFTER DELETE ON stops BEGIN
    UPDATE jobs SET stop_requested = 1 WHERE id = OLD.id;
END;

CREATE TEMP TABLE abandonments (step, id, attempt, number, note);
CREATE TEMP TRIGGER abandon AFTER DELETE ON abandonments BEGIN
    DELETE FROM overdue WHERE id = OLD.id;
    UPDATE jobs SET attempt = attempt + 1, resume_within = 0,
        (lease_from, lease_until) = (SELECT lease_now, lease_now FROM clock)
    WHERE id = OLD.id AND attempt = OLD.attempt AND state = 'running';
    REPLACE INTO chunks SELECT position, OLD.number, OLD.note FROM jobs
    WHERE id = OLD.id AND changes();
    DELETE FROM overdue WHERE id = OLD.id;
END;

-- `StoredJob.takes`. `Blob.NOTES` is 3, and `Blob.LATE` is 4.
CREATE TEMP TABLE pieces (step, id, attempt, number, piece);
CREATE TEMP TRIGGER append AFTER DELETE ON pieces BEGIN
    UPDATE jobs SET appends = appends + 1 WHERE id = OLD.id AND CASE
        WHEN state IN ('running', 'interrupted')
        THEN attempt = OLD.attempt OR OLD.number >> 32 = 4 AND resume_within
        ELSE attempt = OLD.attempt AND OLD.number >> 32 = 3 AND state != 'expired'
    END;
    REPLACE INTO chunks SELECT position, OLD.number, OLD.piece FROM jobs
    WHERE id = OLD.id AND changes();
END;

CREATE TEMP TABLE uses (step, id);
CREATE TEMP TRIGGER use AFTER DELETE ON uses BEGIN
    UPDATE jobs SET used = 1 + (
        SELECT max(used) FROM jobs AS kept WHERE kept.owner = jobs.owner AND used NOT NULL
    ) WHERE id = OLD.id AND used NOT NULL;
END;

-- It replies 'ended' if the job `may_end_as` that, and then 'evicted' for each answer that goes.
CREATE TEMP TABLE finishes (
    step, id, owner, attempt, state, progress, frees_key, answer, size, erased,
    most_answers, most_size, lease, note_number, note
);
CREATE TEMP TRIGGER age BEFORE DELETE ON finishes BEGIN DELETE FROM overdue WHERE id = OLD.id; END;
CREATE TEMP TRIGGER finish AFTER DELETE ON finishes WHEN EXISTS (
    SELECT 1 FROM jobs WHERE id = OLD.id AND attempt = OLD.attempt
        AND state IN ('running', 'interrupted') AND state != OLD.state
) BEGIN
    INSERT INTO replies VALUES (OLD.step, 'ended');
    INSERT INTO totals SELECT owner, used IS NULL, OLD.size - size FROM jobs WHERE id = OLD.id
    ON CONFLICT (owner) DO UPDATE SET answers = answers + excluded.answers,
        size = size + excluded.size;
    REPLACE INTO answers SELECT position, OLD.answer FROM jobs WHERE id = OLD.id;
    DELETE FROM chunks WHERE position = (SELECT position FROM jobs WHERE id = OLD.id)
        AND OLD.erased >> (number >> 32) & 1;  -- One bit for each blob.
    REPLACE INTO chunks SELECT position, OLD.note_number, OLD.note FROM jobs
    WHERE OLD.note_number AND id = OLD.id;
    REPLACE INTO owed_ends SELECT position, now + OLD.lease FROM clock CROSS JOIN jobs
    WHERE OLD.lease AND id = OLD.id;
    UPDATE jobs SET key = '' WHERE id = OLD.id AND OLD.frees_key;
    UPDATE jobs SET state = OLD.state, progress = OLD.progress, size = OLD.size,
        (ended_at, due_at) = (SELECT now, now + keep FROM clock),
        used = (SELECT ifnull(max(used), 0) + 1 FROM jobs WHERE owner = OLD.owner AND used NOT NULL)
    WHERE id = OLD.id;
    -- Each finish sweeps a little, so that there is seldom anything for the next lines to find.
    DELETE FROM overdue
    WHERE position IN (SELECT position FROM clock CROSS JOIN jobs WHERE due_at <= now LIMIT 4);
    DELETE FROM overdue WHERE owner = OLD.owner AND used NOT NULL
        AND EXISTS (SELECT 1 FROM clock CROSS JOIN jobs WHERE due_at <= now);
    INSERT INTO surplus SELECT OLD.step, position, owner, OLD.most_answers, OLD.most_size
    FROM jobs WHERE owner = OLD.owner AND used NOT NULL ORDER BY used LIMIT ifnull((
        SELECT max(0, answers - CASE WHEN size > OLD.most_size THEN 1 ELSE OLD.most_answers END)
        FROM totals WHERE owner = OLD.owner
    ), 0);
END;
CREATE TEMP VIEW surplus (step, position, owner, most_answers, most_size) AS VALUES (0, 0, 0, 0, 0);
CREATE TEMP TRIGGER evict INSTEAD OF INSERT ON surplus WHEN (
    SELECT answers > NEW.most_answers OR size > NEW.most_size FROM totals WHERE owner = NEW.owner
) BEGIN
    UPDATE jobs SET state = 'expired' WHERE position = NEW.position;
    INSERT INTO replies VALUES (NEW.step, 'evicted');
END;
