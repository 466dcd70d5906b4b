-- One trip to the server: some steps, in one transaction.

-- What the steps assume: once for a session of longrun's own, or else for each transaction.
CREATE OR REPLACE FUNCTION configure(is_local boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('longrun.is_configured', 'yes', is_local),
        set_config('search_path', 'longrun, pg_temp', is_local),
        set_config('default_transaction_isolation', 'read committed', is_local),
        set_config('extra_float_digits', '1', is_local),
        set_config('lock_timeout', '10s', is_local),
        -- Only a warning tells of a commit that no standby confirmed.
        set_config('client_min_messages', 'warning', is_local),
        -- A plan outlives the nearly empty table that it was made for.
        set_config('enable_seqscan', 'off', is_local),
        set_config('enable_bitmapscan', 'off', is_local),
        set_config('plan_cache_mode', 'force_generic_plan', is_local),
        set_config('jit', 'off', is_local);
END $$;

-- Each step is [name, the size of its share of `data`, arguments...]. `locks` are all that they
-- need, in rising order, so no two trips can deadlock. Their first key spells "long".
-- It takes no further step once the reply holds 4 MiB.
CREATE OR REPLACE FUNCTION take_steps(
    trip trip, locks integer[], steps jsonb, data bytea,
    OUT replies json, OUT blobs bytea[], OUT must_last boolean
) LANGUAGE plpgsql AS $$
DECLARE
    lock integer;
    ignored text;
    s jsonb;
    start integer := 1;
    reply_bytes bigint := 0;
    reply reply;
    answers json[] := '{}';
BEGIN
    FOREACH lock IN ARRAY locks LOOP
        ignored := pg_advisory_xact_lock(1819242087, lock);  -- Quicker than PERFORM.
    END LOOP;
    trip.now := coalesce(trip.now, date_part('epoch', clock_timestamp()));
    trip.lease_now := coalesce(trip.lease_now, date_part('epoch', clock_timestamp()));
    FOR number IN 0..jsonb_array_length(steps) - 1 LOOP
        s := steps->number;
        CASE s->>0
        WHEN 'take' THEN reply := take(trip, s->2);
        WHEN 'claim' THEN reply := claim(
            trip, (s->>2)::uuid, (s->>3)::uuid, (s->>4)::uuid, s->>5, s->>6, s->>7, s->>8, s->>9,
            s->>10, s->>11, s->>12, s->>13, (s->14)::boolean, (s->15)::float8, (s->16)::float8,
            (s->17)::float8, (s->18)::boolean, (s->19)::float8, (s->20)::bigint, (s->21)::boolean,
            (s->22)::boolean, (s->23)::integer, s->>24, substring(data, start, (s->1)::integer)
        );
        WHEN 'finish' THEN reply := finish(
            trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::integer, s->>5, s->6, (s->7)::boolean,
            decode(s->>8, 'hex'), substring(data, start, (s->1)::integer), (s->9)::bigint, s->10,
            (s->11)::bigint, (s->12)::bigint, (s->13)::float8, (s->14)::bigint,
            decode(s->>15, 'hex')
        );
        WHEN 'read' THEN
            reply := read(trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::boolean, (s->5)::boolean);
        WHEN 'hold' THEN
            reply := hold(trip, (s->>2)::uuid, s->>3, (s->4)::bigint, (s->5)::float8);
        WHEN 'release' THEN reply := release((s->>2)::uuid, s->>3);
        WHEN 'renew' THEN reply := renew(trip, s->2, (s->3)::float8, (s->4)::boolean);
        WHEN 'renew_slots' THEN reply := renew_slots(trip, s->2, (s->3)::float8);
        WHEN 'append' THEN reply := append(
            trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::integer, (s->5)::bigint, s->6,
            substring(data, start, (s->1)::integer)
        );
        WHEN 'read_blob' THEN
            reply := read_blob(trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::bigint, (s->5)::bigint);
        WHEN 'withdraw' THEN reply := withdraw(trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::float8);
        WHEN 'request_stop' THEN reply := request_stop(trip, (s->>2)::uuid, (s->>3)::uuid);
        WHEN 'abandon' THEN reply := abandon(
            trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::integer, (s->5)::bigint,
            substring(data, start, (s->1)::integer)
        );
        WHEN 'search' THEN reply := search(
            trip, (s->>2)::uuid, s->>3, s->>4, (s->>5)::uuid, s->>6, s->7, (s->8)::float8,
            (s->9)::float8, s->>10, (s->11)::bigint
        );
        WHEN 'lapsed' THEN reply := lapsed(trip, (s->2)::bigint, s->>3);
        WHEN 'take_over' THEN reply := take_over(
            trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::integer, s->>5, (s->6)::float8,
            (s->7)::bigint
        );
        WHEN 'put_off_end' THEN reply := put_off_end(
            trip, (s->>2)::uuid, (s->>3)::uuid, (s->4)::integer, s->>5, (s->>6)::float8,
            (s->7)::boolean
        );
        WHEN 'list_jobs' THEN
            reply := list_jobs(trip, (s->>2)::uuid, s->>3, (s->>4)::bigint, (s->5)::bigint);
        WHEN 'clear_doubt' THEN reply := clear_doubt((s->>3)::uuid, (s->4)::integer, s->>5);
        WHEN 'accounts' THEN reply := accounts(trip);
        WHEN 'namespaces' THEN reply := namespaces();
        WHEN 'poll' THEN reply := poll(s->2);
        WHEN 'sweep' THEN reply := sweep(trip, (s->2)::integer);
        WHEN 'sweep_jobs' THEN reply := sweep_jobs(trip, s->2);
        END CASE;
        start := start + (s->1)::integer;
        answers[number] := reply.value;
        blobs[number] := reply.data;
        must_last := must_last OR reply.must_last;
        reply_bytes := reply_bytes + coalesce(length(reply.data), 0);
        EXIT WHEN reply_bytes >= 4 << 20;
    END LOOP;
    replies := json_build_array(trip.now, trip.lease_now, answers);
END $$;

-- A procedure, because it can commit before it replies. A client that is slow to read a large
-- answer then holds no lock. Null clocks stand for the server's.
CREATE OR REPLACE PROCEDURE run(
    namespace text, now float8, lease_now float8, locks integer[], steps jsonb, data bytea,
    INOUT replies json DEFAULT NULL, INOUT blobs bytea[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    taken record;
    ignored text;
BEGIN
    IF current_setting('longrun.is_configured', true) IS DISTINCT FROM 'yes' THEN
        COMMIT;  -- A step must see what was written while it waited for its lock.
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        PERFORM longrun.configure(true);
    END IF;
    taken := longrun.take_steps((namespace, now, lease_now), locks, steps, data);
    IF taken.must_last IS NOT TRUE THEN
        ignored := set_config('synchronous_commit', 'off', true);
    ELSIF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    replies := taken.replies;
    blobs := taken.blobs;
    COMMIT;
END $$;
