-- The steps of `BucketSteps` and `SlotSteps`.

-- Each draw is [ref, cost, size, slack, tokens a second, a window's period or null, time slack].
-- Gives each bucket as it found it, for `Rate.take` to work out the same decision with its figures.
CREATE OR REPLACE FUNCTION take(trip trip, _draws jsonb) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    draw jsonb;
    _ref uuid;
    _spent float8;
    _since float8;
    _full_at float8;
    capacity float8;
    is_allowed boolean;
    found_as float8[] := '{}';
BEGIN
    FOR number IN 0..jsonb_array_length(_draws) - 1 LOOP
        draw := _draws->number;
        _ref := draw->>0;
        SELECT spent, since INTO _spent, _since FROM buckets WHERE ref = _ref;
        IF NOT FOUND THEN
            _spent := 0;
            _since := 0;
        END IF;
        found_as := found_as || ARRAY[[_spent, _since]];

        capacity := (draw->2)::float8 + (draw->3)::float8;
        _since := least(_since, trip.now);
        IF _spent > capacity THEN
            _spent := draw->2;
        END IF;
        IF draw->>5 IS NULL THEN
            _spent := greatest(0, _spent - (trip.now - _since) * (draw->4)::float8);
            _since := trip.now;
        ELSIF _spent = 0 OR trip.now - _since >= (draw->5)::float8 - (draw->6)::float8 THEN
            _spent := 0;
            _since := trip.now;
        END IF;
        is_allowed := capacity - _spent - (draw->1)::float8 >= 0;
        IF is_allowed THEN
            _spent := _spent + (draw->1)::float8;
        END IF;
        _full_at := _since + coalesce((draw->>5)::float8, _spent / (draw->4)::float8);

        UPDATE buckets SET spent = _spent, since = _since, full_at = _full_at WHERE ref = _ref;
        IF NOT FOUND THEN
            INSERT INTO buckets VALUES (_ref, _spent, _since, _full_at, _full_at, trip.namespace);
        END IF;
        EXIT WHEN NOT is_allowed;
    END LOOP;
    RETURN (to_json(found_as), NULL::bytea, false);
END $$;

CREATE OR REPLACE FUNCTION hold(trip trip, _pool uuid, _holder text, _size bigint, _lease float8)
RETURNS reply LANGUAGE plpgsql AS $$
BEGIN
    UPDATE slots SET until = trip.lease_now + _lease
    WHERE pool = _pool AND holder = _holder AND until > trip.lease_now;
    IF NOT FOUND THEN
        DELETE FROM slots WHERE pool = _pool AND until <= trip.lease_now;
        INSERT INTO slots SELECT _pool, _holder, trip.lease_now + _lease, trip.namespace
        WHERE (SELECT count(*) FROM slots WHERE pool = _pool) < _size;
    END IF;
    RETURN (to_json(FOUND), NULL::bytea, false);
END $$;

-- Each slot is [pool, holder].
CREATE OR REPLACE FUNCTION renew_slots(trip trip, _slots jsonb, _lease float8, OUT reply reply)
LANGUAGE plpgsql AS $$
BEGIN
    FOR number IN 0..jsonb_array_length(_slots) - 1 LOOP
        UPDATE slots SET until = trip.lease_now + _lease
        WHERE pool = (_slots->number->>0)::uuid AND holder = _slots->number->>1;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION release(_pool uuid, _holder text, OUT reply reply)
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM slots WHERE pool = _pool AND holder = _holder;
END $$;
