-- `JobSteps.search`. It takes no lock, and so settles nothing.

-- `StoredJob.pass_time`
CREATE OR REPLACE FUNCTION state_now(job jobs, trip trip) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN job.state <> 'running' THEN CASE
        WHEN trip.now < job.ended_at + job.keep THEN job.state
        WHEN trip.now < job.ended_at + job.keep + job.remember THEN 'expired'
        ELSE 'forgotten' END
    WHEN trip.lease_now < job.alive_until THEN 'running'
    WHEN trip.lease_now < job.alive_until + job.keep THEN 'interrupted'
    WHEN trip.lease_now < job.alive_until + job.keep + job.remember THEN 'expired'
    ELSE 'forgotten'
END;

-- `Query.matches`, but for its id and its key.
CREATE OR REPLACE FUNCTION matches(
    job jobs, trip trip, _account uuid, _kind text, _states text[], _since float8, _before float8,
    _before_id text
) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN job.started_at >= _since AND job.started_at <= _before
    AND (job.started_at < _before OR job.id COLLATE "C" < _before_id)
    AND (_account IS NULL OR job.account = _account) AND _kind IN ('', job.kind)
    AND state_now(job, trip) = ANY (_states);

CREATE OR REPLACE FUNCTION search(
    trip trip, _ref uuid, _key text, _key_start text, _account uuid, _kind text, _wanted jsonb,
    _since float8, _before float8, _before_id text, _count bigint, OUT reply reply
) LANGUAGE plpgsql AS $$
DECLARE
    _states text[] := ARRAY(SELECT jsonb_array_elements_text(_wanted));
    _state text;
    _kind_start text;
    refs uuid[] := '{}';
BEGIN
    IF _ref IS NOT NULL THEN
        refs := ARRAY[_ref];
    ELSIF _key <> '' THEN
        refs := ARRAY(
            SELECT ref FROM (
                SELECT jobs AS job, ref, started_at, id FROM jobs
                WHERE key_ref BETWEEN rpad(_key_start, 32, '0')::uuid
                    AND rpad(_key_start, 32, 'f')::uuid OFFSET 0
            ) AS keyed
            WHERE (job).namespace = trip.namespace
                AND right(' ' || (job).key, length(_key) + 1) = ' ' || _key
                AND matches(job, trip, _account, _kind, _states, _since, _before, _before_id)
            ORDER BY started_at DESC, id COLLATE "C" DESC LIMIT _count
        );
    ELSIF _account IS NOT NULL THEN
        refs := ARRAY(
            SELECT ref FROM jobs WHERE account = _account AND used IS NOT NULL
                AND matches(jobs, trip, _account, _kind, _states, _since, _before, _before_id)
            ORDER BY started_at DESC, id COLLATE "C" DESC LIMIT _count
        );
    ELSE
        -- No index serves running jobs alone, since each claim would pay for it. This reads all
        -- of `jobs_by_use`, but only their rows. One that has lapsed may be among them.
        IF _states && '{running, interrupted}' THEN
            refs := ARRAY(
                SELECT ref FROM (
                    SELECT jobs AS job, ref, started_at, id FROM jobs WHERE used = 0 OFFSET 0
                ) AS unfinished
                WHERE (job).namespace = trip.namespace AND (job).state = 'running'
                    AND matches(job, trip, NULL, _kind, _states, _since, _before, _before_id)
                ORDER BY started_at DESC, id COLLATE "C" DESC LIMIT _count
            );
        END IF;
        FOREACH _state IN ARRAY _states LOOP
            _kind_start := '';
            LOOP  -- One look into the index for each kind, and no scan.
                SELECT left(kind, 100) INTO _kind_start FROM jobs
                WHERE namespace = trip.namespace AND state = _state
                    AND state NOT IN ('running', 'expired') AND left(kind, 100) > _kind_start
                ORDER BY left(kind, 100) LIMIT 1;
                EXIT WHEN NOT FOUND;
                CONTINUE WHEN left(_kind, 100) NOT IN ('', _kind_start);
                refs := refs || ARRAY(
                    SELECT ref FROM jobs
                    WHERE namespace = trip.namespace AND state = _state
                        AND state NOT IN ('running', 'expired')
                        AND left(kind, 100) = _kind_start AND started_at BETWEEN _since AND _before
                        AND matches(jobs, trip, NULL, _kind, _states, _since, _before, _before_id)
                    ORDER BY started_at DESC FETCH FIRST (_count) ROWS WITH TIES
                );
                IF cardinality(refs) >= 2 * _count THEN  -- Older ones then need not be read.
                    SELECT array_agg(ref), min(started_at) INTO refs, _since FROM (
                        SELECT ref, started_at FROM jobs WHERE ref = ANY (refs)
                        ORDER BY started_at DESC, id COLLATE "C" DESC LIMIT _count
                    ) AS newest;
                END IF;
            END LOOP;
        END LOOP;
    END IF;
    reply.value := array_to_json(ARRAY(
        SELECT json_build_array(describe(job), (job).origin) FROM (
            SELECT jobs AS job FROM jobs WHERE ref = ANY (refs)
            ORDER BY started_at DESC, id COLLATE "C" DESC LIMIT _count
        ) AS newest
    ));
END $$;
