-- Looks at up to `_most` due rows of each table, and says whether more are due and whether any
-- row is left. It waits for no lock, so it can be in no deadlock.
CREATE OR REPLACE FUNCTION sweep(trip trip, _most integer) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    due record;
    job jobs;
    jobs_seen integer := 0;
    buckets_seen integer := 0;
BEGIN
    FOR due IN SELECT ref, account FROM jobs
        WHERE namespace = trip.namespace AND due_at <= trip.now ORDER BY due_at LIMIT _most
    LOOP
        jobs_seen := jobs_seen + 1;
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(lock_space(), lock_of(due.account));
        SELECT * INTO job FROM jobs WHERE ref = due.ref;
        IF is_due(job, trip) THEN
            PERFORM settle(job, trip);
        ELSE
            UPDATE jobs SET due_at = CASE state
                WHEN 'running' THEN trip.now + (alive_until - trip.lease_now) + keep
                WHEN 'expired' THEN ended_at + keep + remember
                ELSE ended_at + keep
            END WHERE ref = due.ref;
        END IF;
    END LOOP;

    FOR due IN SELECT ref, full_at FROM buckets
        WHERE namespace = trip.namespace AND due_at <= trip.now ORDER BY due_at LIMIT _most
        FOR UPDATE SKIP LOCKED
    LOOP
        buckets_seen := buckets_seen + 1;
        IF due.full_at <= trip.now THEN
            DELETE FROM buckets WHERE ref = due.ref;
        ELSE
            UPDATE buckets SET due_at = full_at WHERE ref = due.ref;
        END IF;
    END LOOP;

    DELETE FROM slots WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM slots WHERE namespace = trip.namespace AND until <= trip.lease_now - 3600
        LIMIT _most FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM withdrawals WHERE ref = ANY (ARRAY(
        SELECT ref FROM withdrawals WHERE namespace = trip.namespace AND until <= trip.lease_now
        LIMIT _most FOR UPDATE SKIP LOCKED
    ));
    RETURN (
        json_build_array(
            _most IN (jobs_seen, buckets_seen),
            EXISTS (SELECT FROM jobs WHERE namespace = trip.namespace)
                OR EXISTS (SELECT FROM buckets WHERE namespace = trip.namespace)
        ),
        NULL::bytea, false
    );
END $$;
