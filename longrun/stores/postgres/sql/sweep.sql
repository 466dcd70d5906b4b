-- Clears up to `_most` rows of each small table, and waits for no lock. Gives the jobs that are
-- due as [account, ref], whether more rows are due, and whether any row is left.
CREATE OR REPLACE FUNCTION sweep(trip trip, _most integer) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    bucket record;
    buckets_seen integer := 0;
    due json[];
BEGIN
    FOR bucket IN SELECT ref, full_by FROM buckets
        WHERE namespace = trip.namespace AND due_at <= trip.now ORDER BY due_at LIMIT _most
        FOR UPDATE SKIP LOCKED
    LOOP
        buckets_seen := buckets_seen + 1;
        IF bucket.full_by <= trip.now THEN
            DELETE FROM buckets WHERE ref = bucket.ref;
        ELSE
            UPDATE buckets SET due_at = full_by WHERE ref = bucket.ref;
        END IF;
    END LOOP;
    -- A slot that lapsed just now may yet be renewed, if nobody has needed it.
    DELETE FROM slots WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM slots WHERE namespace = trip.namespace AND until <= trip.lease_now - 3600
        LIMIT _most FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM withdrawals WHERE ref = ANY (ARRAY(
        SELECT ref FROM withdrawals WHERE namespace = trip.namespace AND until <= trip.lease_now
        LIMIT _most FOR UPDATE SKIP LOCKED
    ));
    due := ARRAY(
        SELECT json_build_array(account, ref) FROM jobs
        WHERE namespace = trip.namespace AND due_at <= trip.now ORDER BY due_at LIMIT _most
    );
    RETURN (
        json_build_array(
            due,
            _most IN (cardinality(due), buckets_seen),
            EXISTS (SELECT FROM jobs WHERE namespace = trip.namespace)
                OR EXISTS (SELECT FROM buckets WHERE namespace = trip.namespace)
        ),
        NULL::bytea, false
    );
END $$;

-- A step of its own, so that it waits for its accounts' locks in turn, however busy they are.
CREATE OR REPLACE FUNCTION sweep_jobs(trip trip, _due jsonb, OUT reply reply)
LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
BEGIN
    FOR number IN 0..jsonb_array_length(_due) - 1 LOOP
        SELECT * INTO job FROM jobs WHERE ref = (_due->number->>1)::uuid;
        IF is_due(job, trip) THEN
            PERFORM settle(job, trip);
        ELSIF job.due_at <= trip.now THEN
            UPDATE jobs SET due_at = CASE state
                WHEN 'running' THEN trip.now + (alive_until - trip.lease_now)
                    + CASE WHEN resume_within = 0 THEN keep ELSE 0 END
                WHEN 'expired' THEN ended_at + keep + remember
                ELSE ended_at + keep
            END WHERE ref = job.ref;
        END IF;
    END LOOP;
END $$;
