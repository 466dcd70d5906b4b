-- The steps of `JobSteps`, which says what each does.

CREATE OR REPLACE FUNCTION claim(
    trip trip, _account uuid, _ref uuid, _key_ref uuid,
    _id text, _account_name text, _kind text, _route text, _owner text, _key text,
    _fingerprint text, _sameness text, _twin text, _cancellable boolean,
    _keep float8, _remember float8, _resume_within float8, _has_on_end boolean,
    _lease float8, _max_running bigint, _has_room boolean, _refresh_on_use boolean,
    _attempt integer, _origin text, _request bytea
) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
    running bigint;
BEGIN
    IF EXISTS (SELECT FROM withdrawals WHERE ref = _ref AND trip.lease_now < until) THEN
        RETURN ('"no_room"'::json, NULL::bytea, false);
    END IF;
    LOOP
        SELECT * INTO job FROM jobs WHERE ref = _ref
        UNION ALL SELECT * FROM jobs WHERE key_ref = _key_ref LIMIT 1;
        IF NOT FOUND AND _key = '' AND _twin <> '' THEN
            SELECT * INTO job FROM jobs
            WHERE account = _account AND used = 0 AND state = 'running'
                AND (twin, owner, kind) = (_twin, _owner, _kind)
            ORDER BY position LIMIT 1;
        END IF;
        EXIT WHEN job.ref IS NULL OR NOT is_due(job, trip);
        PERFORM settle(job, trip);
    END LOOP;

    IF job.ref = _ref AND job.state = 'running' AND job.attempt = _attempt THEN
        RETURN confirm(_ref, '"started"');
    ELSIF job.ref IS NOT NULL THEN
        IF _key <> '' AND (job.sameness <> _sameness AND job.sameness <> ''
            OR job.sameness = '' AND job.fingerprint <> _fingerprint)
        THEN
            RETURN tell(job, NULL);
        END IF;
        IF _refresh_on_use AND job.used > 0 THEN
            PERFORM count_as_use(_account, job.ref, job.used);
        END IF;
        RETURN tell(job, job.answer);
    END IF;

    FOR look IN 1..2 LOOP
        SELECT count(*) INTO running FROM jobs
        WHERE account = _account AND used = 0 AND state = 'running' AND kind = _kind;
        EXIT WHEN running < _max_running;
        IF look = 2 THEN
            RETURN ('"account_full"'::json, NULL::bytea, false);
        END IF;
        PERFORM settle_all(trip, _account, 0, 0);
    END LOOP;
    IF NOT _has_room THEN
        RETURN ('"no_room"'::json, NULL::bytea, false);
    END IF;
    INSERT INTO jobs (
        ref, account, key_ref, namespace, id, account_name, kind, route, owner, key, fingerprint,
        sameness, twin, cancellable, keep, remember, resume_within, started_at, alive_until, due_at,
        has_on_end, end_due, attempt, has_pieces, origin
    ) VALUES (
        _ref, _account, _key_ref, trip.namespace, _id, _account_name, _kind, _route, _owner, _key,
        _fingerprint, _sameness, _twin, _cancellable, _keep, _remember, _resume_within, trip.now,
        trip.lease_now + _lease + _resume_within,
        trip.now + _lease + coalesce(nullif(_resume_within, 0), _keep),
        _has_on_end, CASE WHEN _has_on_end THEN 0 END, _attempt, _request <> '', _origin
    );
    IF _request <> '' THEN
        INSERT INTO pieces VALUES (_ref, 1::bigint << 32, _request);  -- `Blob.REQUEST`
    END IF;
    RETURN ('"started"'::json, NULL::bytea, true);
END $$;

CREATE OR REPLACE FUNCTION withdraw(trip trip, _account uuid, _ref uuid, _for float8)
RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
BEGIN
    IF job.ref IS NOT NULL THEN
        IF job.state NOT IN ('running', 'interrupted') OR job.attempt <> 1 THEN
            RETURN (NULL::json, NULL::bytea, false);
        END IF;
        PERFORM forget(job), announce(_ref);
    END IF;
    INSERT INTO withdrawals VALUES (_ref, trip.lease_now + _for, trip.namespace)
    ON CONFLICT (ref) DO UPDATE SET until = excluded.until;
    RETURN (NULL::json, NULL::bytea, true);
END $$;

-- Each renewal is [account, ref, attempt, progress]. Without the accounts' locks it waits for
-- nothing, and gives null for a job that is in use or whose lease does not plainly hold.
CREATE OR REPLACE FUNCTION renew(trip trip, _renewals jsonb, _lease float8, _has_locks boolean)
RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
    _ref uuid;
    _attempt integer;
    verdicts text[] := '{}';
BEGIN
    FOR number IN 0..jsonb_array_length(_renewals) - 1 LOOP
        _ref := _renewals->number->>1;
        _attempt := _renewals->number->2;
        IF NOT _has_locks THEN
            PERFORM FROM jobs WHERE ref = _ref AND state = 'running' AND attempt = _attempt
                AND trip.lease_now < alive_until - resume_within FOR UPDATE SKIP LOCKED;
            IF NOT FOUND THEN
                verdicts := array_append(verdicts, NULL);
                CONTINUE;
            END IF;
        END IF;
        UPDATE jobs SET alive_until = trip.lease_now + _lease + resume_within,
            progress = decode(_renewals->number->>3, 'hex')
        WHERE ref = _ref AND state = 'running' AND attempt = _attempt RETURNING * INTO job;
        IF NOT FOUND THEN
            job := find(trip, (_renewals->number->>0)::uuid, _ref);
            UPDATE jobs SET ended_at = trip.now
            WHERE ref = _ref AND state = 'interrupted' AND attempt = _attempt;
        END IF;
        verdicts := array_append(verdicts, verdict_on(job, _attempt));
    END LOOP;
    RETURN (to_json(verdicts), NULL::bytea, false);
END $$;

CREATE OR REPLACE FUNCTION finish(
    trip trip, _account uuid, _ref uuid, _attempt integer, _state text, _from_states jsonb,
    _frees_key boolean, _progress bytea, _answer bytea, _size bigint, _erased_blobs jsonb,
    _most bigint, _most_bytes bigint, _lease float8, _note_number bigint, _note bytea
) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
BEGIN
    IF job.attempt IS DISTINCT FROM _attempt THEN
        RETURN (to_json(verdict_on(job, _attempt)), NULL::bytea, false);
    ELSIF NOT _from_states ? job.state THEN
        RETURN confirm(_ref, '0');
    END IF;
    IF job.has_pieces THEN
        DELETE FROM pieces WHERE ref = _ref AND _erased_blobs @> to_jsonb(number >> 32);
    END IF;
    IF _note IS NOT NULL THEN
        PERFORM put_piece(_ref, _note_number, _note);
    END IF;
    IF job.used > 0 THEN
        PERFORM leave_lru(job);
    END IF;
    IF job.is_watched THEN
        PERFORM announce(_ref);
    END IF;
    UPDATE jobs SET state = _state, ended_at = trip.now, due_at = trip.now + keep,
        used = nextval('turns'), size = _size, answer = _answer, progress = _progress,
        end_due = CASE WHEN has_on_end THEN trip.now + _lease END,
        key_ref = CASE WHEN NOT _frees_key THEN key_ref END,
        key = CASE WHEN _frees_key THEN '' ELSE key END,
        has_pieces = has_pieces OR _note IS NOT NULL,
        is_in_doubt = current_setting('synchronous_standby_names') <> ''
    WHERE ref = _ref;
    RETURN (
        to_json(keep_answer(trip, _account, _ref, _size, trip.now + job.keep, _most, _most_bytes)),
        NULL::bytea, true
    );
END $$;

CREATE OR REPLACE FUNCTION read(
    trip trip, _account uuid, _ref uuid, _is_watched boolean, _refresh_on_use boolean
) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
BEGIN
    IF job.ref IS NULL THEN
        RETURN (NULL::json, NULL::bytea, false);
    ELSIF _is_watched AND job.state = 'running' AND NOT job.is_watched THEN
        UPDATE jobs SET is_watched = true WHERE ref = _ref;
    ELSIF _refresh_on_use AND job.used > 0 THEN
        PERFORM count_as_use(_account, _ref, job.used);
    END IF;
    RETURN tell(job, job.answer);
END $$;

-- For a reader whose trip a standby has confirmed.
CREATE OR REPLACE FUNCTION clear_doubt(_ref uuid, _attempt integer, _state text, OUT reply reply)
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET is_in_doubt = false
    WHERE ref = _ref AND attempt = _attempt AND state = _state AND is_in_doubt;
END $$;

CREATE OR REPLACE FUNCTION request_stop(trip trip, _account uuid, _ref uuid)
RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
BEGIN
    IF job.state = 'running' AND job.cancellable THEN
        UPDATE jobs SET stop_requested = true, news = news + 1 WHERE ref = _ref;
        PERFORM announce(_ref);
    END IF;
    RETURN (NULL::json, NULL::bytea, FOUND);
END $$;

CREATE OR REPLACE FUNCTION abandon(
    trip trip, _account uuid, _ref uuid, _attempt integer, _note_number bigint, _note bytea
) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
BEGIN
    IF job.state = 'running' AND job.attempt = _attempt THEN
        UPDATE jobs SET attempt = attempt + 1, resume_within = 0, alive_until = trip.lease_now,
            has_pieces = true
        WHERE ref = _ref RETURNING * INTO job;
        PERFORM settle(job, trip), put_piece(_ref, _note_number, _note), announce(_ref);
    END IF;
    RETURN confirm(_ref, NULL);
END $$;

-- `_data` is the pieces, end to end.
CREATE OR REPLACE FUNCTION append(
    trip trip, _account uuid, _ref uuid, _attempt integer, _first bigint, _sizes jsonb, _data bytea
) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
    start integer := 1;
    length integer;
BEGIN
    -- `StoredJob.takes`. `Blob.NOTES` is 3, and `Blob.LATE` is 4.
    IF job.state IN ('running', 'interrupted')
        AND (job.attempt = _attempt OR _first >> 32 = 4 AND job.resume_within > 0)
        OR job.state <> 'expired' AND job.attempt = _attempt AND _first >> 32 = 3
    THEN
        FOR step IN 0..jsonb_array_length(_sizes) - 1 LOOP
            length := _sizes->step;
            PERFORM put_piece(_ref, _first + step, substring(_data, start, length));
            start := start + length;
        END LOOP;
        UPDATE jobs SET has_pieces = true, news = news + 1 WHERE ref = _ref;
        IF job.is_watched THEN
            PERFORM announce(_ref);
        END IF;
    END IF;
    RETURN (to_json(verdict_on(job, _attempt)), NULL::bytea, FOUND);
END $$;

-- Gives the pieces' sizes, and the pieces end to end.
CREATE OR REPLACE FUNCTION read_blob(
    trip trip, _account uuid, _ref uuid, _first bigint, _most bigint, OUT reply reply
) LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
BEGIN
    SELECT coalesce(json_agg(length(piece)), '[]'), string_agg(piece, ''), false INTO reply
    FROM (
        SELECT piece, number - row_number() OVER (ORDER BY number) + 1 AS run_starts_at FROM pieces
        WHERE ref = job.ref AND number >= _first AND number < _first + _most ORDER BY number
    ) AS in_order
    WHERE run_starts_at = _first;
END $$;

CREATE OR REPLACE FUNCTION lapsed(trip trip, _most bigint, _after text, OUT reply reply)
LANGUAGE plpgsql AS $$
BEGIN
    reply.value := array_to_json(ARRAY(
        SELECT describe(jobs) FROM jobs
        WHERE namespace = trip.namespace AND id COLLATE "C" > _after
            AND (state = 'running' AND resume_within > 0 OR end_due IS NOT NULL)
            AND (awaits_another_attempt(jobs, trip) OR owes_its_end(jobs, trip))
        ORDER BY id COLLATE "C" LIMIT _most
    ));
END $$;

CREATE OR REPLACE FUNCTION take_over(
    trip trip, _account uuid, _ref uuid, _attempt integer, _taker text, _lease float8,
    _max_running bigint
) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
    reopens boolean := job.attempt = _attempt AND job.state = 'interrupted'
        AND job.resume_within > 0;
BEGIN
    IF reopens THEN
        PERFORM settle_all(trip, _account, 0, 0);
        SELECT count(*) < _max_running INTO reopens FROM jobs
        WHERE account = _account AND used = 0 AND state = 'running' AND kind = job.kind;
    END IF;
    IF reopens THEN
        IF job.used > 0 THEN
            PERFORM leave_lru(job);
        END IF;
        UPDATE jobs SET state = 'running', used = 0, size = 0, answer = NULL,
            due_at = trip.now + _lease + resume_within, end_due = CASE WHEN has_on_end THEN 0 END
        WHERE ref = _ref;
    END IF;
    IF reopens OR job.attempt = _attempt AND awaits_another_attempt(job, trip) THEN
        UPDATE jobs SET attempt = _attempt + 1, taker = _taker,
            alive_until = trip.lease_now + _lease + resume_within
        WHERE ref = _ref;
        RETURN ('true'::json, NULL::bytea, true);
    ELSIF job.attempt = _attempt + 1 AND job.taker = _taker THEN
        RETURN confirm(_ref, 'true');
    END IF;
    RETURN ('false'::json, NULL::bytea, false);
END $$;

CREATE OR REPLACE FUNCTION put_off_end(
    trip trip, _account uuid, _ref uuid, _attempt integer, _state text, _seconds float8,
    _if_due boolean
) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    job jobs := find(trip, _account, _ref);
BEGIN
    UPDATE jobs SET end_due = trip.now + _seconds
    WHERE ref = job.ref AND attempt = _attempt AND end_due IS NOT NULL
        AND state IN (_state, 'expired') AND state <> 'running'
        AND (NOT _if_due OR owes_its_end(job, trip));
    RETURN (to_json(FOUND), NULL::bytea, false);
END $$;

CREATE OR REPLACE FUNCTION list_jobs(
    trip trip, _account uuid, _owner text, _before bigint, _count bigint, OUT reply reply
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM settle_all(trip, _account, 0);
    reply.value := array_to_json(ARRAY(
        SELECT describe(jobs) FROM jobs
        WHERE account = _account AND used IS NOT NULL
            AND (_owner IS NULL OR owner = _owner) AND (_before IS NULL OR position < _before)
        ORDER BY position DESC LIMIT _count
    ));
END $$;

CREATE OR REPLACE FUNCTION accounts(trip trip, OUT reply reply) LANGUAGE plpgsql AS $$
BEGIN
    reply.value := array_to_json(ARRAY(
        SELECT DISTINCT account_name FROM jobs WHERE namespace = trip.namespace AND used IS NOT NULL
    ));
END $$;

CREATE OR REPLACE FUNCTION namespaces(OUT reply reply) LANGUAGE plpgsql AS $$
BEGIN
    WITH RECURSIVE names (name) AS (  -- One look into the index for each, and no scan.
        SELECT min(namespace) FROM jobs
        UNION ALL SELECT (SELECT min(namespace) FROM jobs WHERE namespace > name)
        FROM names WHERE name IS NOT NULL
    )
    SELECT coalesce(json_agg(name), '[]') INTO reply.value FROM names WHERE name IS NOT NULL;
END $$;

-- The count of news of each of these jobs that still runs.
CREATE OR REPLACE FUNCTION poll(_refs jsonb, OUT reply reply) LANGUAGE plpgsql AS $$
BEGIN
    SELECT coalesce(json_object_agg(replace(ref::text, '-', ''), news), '{}') INTO reply.value
    FROM jobs
    WHERE ref = ANY (ARRAY(SELECT jsonb_array_elements_text(_refs)::uuid)) AND state = 'running';
END $$;
