-- What the steps for jobs share. Whoever calls these holds the account's lock.

CREATE OR REPLACE FUNCTION is_due(job jobs, trip trip) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE job.state
    WHEN 'running' THEN trip.lease_now >= job.alive_until
    WHEN 'expired' THEN trip.now >= job.ended_at + job.keep + job.remember
    ELSE trip.now >= job.ended_at + job.keep
END;

CREATE OR REPLACE FUNCTION awaits_another_attempt(job jobs, trip trip) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN job.state = 'running' AND job.resume_within > 0
    AND job.alive_until - job.resume_within <= trip.lease_now AND trip.lease_now < job.alive_until;

-- The job need not have been settled.
CREATE OR REPLACE FUNCTION owes_its_end(job jobs, trip trip) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN job.end_due <= trip.now AND CASE job.state
    WHEN 'running' THEN trip.lease_now >= job.alive_until
        AND trip.lease_now < job.alive_until + job.keep + job.remember
    ELSE trip.now < job.ended_at + job.keep + job.remember
END;

CREATE OR REPLACE FUNCTION verdict_on(job jobs, attempt integer) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN job.ref IS NULL THEN 'unknown'
    WHEN job.attempt <> attempt THEN 'lost'
    WHEN job.stop_requested AND job.state = 'running' THEN 'stop'
    ELSE 'go_on'
END;

CREATE OR REPLACE FUNCTION describe(job jobs) RETURNS json LANGUAGE sql STABLE
RETURN json_build_array(
    job.id, job.account_name, job.kind, job.route, job.owner, job.key, job.fingerprint,
    job.sameness, job.twin, job.cancellable, job.keep, job.remember, job.resume_within,
    job.has_on_end, job.position, job.started_at, job.alive_until, job.ended_at, job.state,
    job.attempt, encode(job.progress, 'hex'), job.is_in_doubt
);

CREATE OR REPLACE FUNCTION leave_lru(job jobs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM lrus WHERE account = job.account AND answers = 1;
    UPDATE lrus SET answers = answers - 1, size = size - job.size WHERE account = job.account;
END $$;

-- Drops the answer. Its account's totals are the caller's to change.
CREATE OR REPLACE FUNCTION expire(_ref uuid, _has_pieces boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET state = 'expired', used = NULL, answer = NULL, progress = '', origin = '',
        has_pieces = false, due_at = ended_at + keep + remember
    WHERE ref = _ref;
    IF _has_pieces THEN
        DELETE FROM pieces WHERE ref = _ref;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION forget(job jobs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF job.used > 0 THEN
        PERFORM leave_lru(job);
    END IF;
    IF job.has_pieces THEN
        DELETE FROM pieces WHERE ref = job.ref;
    END IF;
    DELETE FROM jobs WHERE ref = job.ref;
END $$;

-- `StoredJob.pass_time`, for a job that `is_due`.
CREATE OR REPLACE FUNCTION settle(job jobs, trip trip) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF job.state = 'running' THEN
        job.ended_at := greatest(job.started_at, trip.now - (trip.lease_now - job.alive_until));
        UPDATE jobs SET state = 'interrupted', ended_at = job.ended_at, due_at = job.ended_at + keep
        WHERE ref = job.ref;
        DELETE FROM pieces WHERE ref = job.ref AND number >> 32 = 1;  -- `Blob.REQUEST`
    END IF;
    IF trip.now >= job.ended_at + job.keep + job.remember THEN
        PERFORM forget(job);
    ELSIF trip.now >= job.ended_at + job.keep THEN
        IF job.used > 0 THEN
            PERFORM leave_lru(job);
        END IF;
        PERFORM expire(job.ref, job.has_pieces);
    END IF;
END $$;

-- Settles the account's jobs whose `used` is in a range.
CREATE OR REPLACE FUNCTION settle_all(
    trip trip, _account uuid, _from bigint, _to bigint DEFAULT 9223372036854775807
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
BEGIN
    FOR job IN SELECT * FROM jobs
        WHERE account = _account AND used BETWEEN _from AND _to AND is_due(jobs, trip)
    LOOP
        PERFORM settle(job, trip);
    END LOOP;
END $$;

-- A job as time has left it, or a row of nulls.
CREATE OR REPLACE FUNCTION find(trip trip, _account uuid, _ref uuid, OUT job jobs)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO job FROM jobs WHERE ref = _ref AND account = _account;
    IF is_due(job, trip) THEN
        PERFORM settle(job, trip);
        SELECT * INTO job FROM jobs WHERE ref = _ref;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION put_piece(_ref uuid, _number bigint, _piece bytea) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pieces VALUES (_ref, _number, _piece)
    ON CONFLICT (ref, number) DO UPDATE SET piece = excluded.piece;
END $$;

CREATE OR REPLACE FUNCTION count_as_use(_account uuid, _ref uuid, _used bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM jobs WHERE account = _account AND used > _used) THEN
        UPDATE jobs SET used = nextval('turns') WHERE ref = _ref;
    END IF;
END $$;

-- A step that was sent twice may find its first commit visible, and yet on no standby. Only a
-- commit that wrote something waits for those before it.
CREATE OR REPLACE FUNCTION confirm(_ref uuid, _value json) RETURNS reply LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET attempt = attempt WHERE ref = _ref;
    RETURN (_value, NULL::bytea, true);
END $$;

-- A job for a reader. An outcome turns visible even if the wait for its standby was cancelled.
CREATE OR REPLACE FUNCTION tell(job jobs, _answer bytea) RETURNS reply LANGUAGE plpgsql AS $$
BEGIN
    IF job.is_in_doubt THEN
        PERFORM confirm(job.ref, NULL);
    END IF;
    RETURN (describe(job), _answer, job.is_in_doubt);
END $$;

-- Commits that notify take turns, across the whole server, so most ends are not announced.
CREATE OR REPLACE FUNCTION announce(_ref uuid) RETURNS void LANGUAGE sql
RETURN pg_notify('longrun', replace(_ref::text, '-', ''));

-- Adds an answer to the LRU, applies `AccountLru.surplus`, and says how many it evicted.
CREATE OR REPLACE FUNCTION keep_answer(
    trip trip, _account uuid, _ref uuid, _size bigint, _expires_at float8,
    _most bigint, _most_bytes bigint, OUT evicted integer
) LANGUAGE plpgsql AS $$
DECLARE
    lru lrus;
    oldest record;
BEGIN
    evicted := 0;
    UPDATE lrus SET answers = answers + 1, size = size + _size,
        first_expiry = least(first_expiry, _expires_at)
    WHERE account = _account RETURNING * INTO lru;
    IF NOT FOUND THEN
        INSERT INTO lrus VALUES (_account, 1, _size, _expires_at) RETURNING * INTO lru;
    END IF;
    WHILE lru.answers > 1 AND (lru.answers > _most OR lru.size > _most_bytes) LOOP
        SELECT ref, used, size, has_pieces INTO oldest FROM jobs
        WHERE account = _account AND used > lru.evicted_to ORDER BY used LIMIT 1;
        IF trip.now < lru.first_expiry AND oldest.ref <> _ref THEN
            PERFORM expire(oldest.ref, oldest.has_pieces);
            UPDATE lrus SET answers = answers - 1, size = size - oldest.size,
                evicted_to = oldest.used
            WHERE account = _account RETURNING * INTO lru;
            evicted := evicted + 1;
        ELSE  -- Neither the expired nor jobs that somebody deleted may crowd out the others.
            PERFORM settle_all(trip, _account, lru.evicted_to + 1);
            UPDATE lrus SET (answers, size, first_expiry) = (
                SELECT count(*), coalesce(sum(jobs.size), 0), coalesce(min(ended_at + keep), 0)
                FROM jobs WHERE jobs.account = _account AND used > lru.evicted_to
            ) WHERE account = _account RETURNING * INTO lru;
        END IF;
    END LOOP;
END $$;
