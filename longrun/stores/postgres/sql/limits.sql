-- The steps of `BucketSteps` and `SlotSteps`.

-- `Rate.take`, up to the point at which it looks at the cost. A smooth bucket has no `window_ends`,
-- and a window's `per_second` is 0.
CREATE OR REPLACE FUNCTION refill(
    spent float8, age float8, size float8, capacity float8, per_second float8, window_ends float8
) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN CASE WHEN age >= window_ends THEN 0
    ELSE greatest(0, CASE WHEN spent > capacity THEN size ELSE spent END - age * per_second)
END;

-- Gives [spent, since, paid], from which `Rate.take` works out the same decision with its figures.
CREATE OR REPLACE FUNCTION draw(
    _namespace text, _now float8, _ref uuid, _cost float8, _size float8, _capacity float8,
    _per_second float8, _window_ends float8, _refill_time float8, OUT bucket float8[]
) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE buckets SET
        spent = refill(
            spent + paid, greatest(0, _now - since), _size, _capacity, _per_second, _window_ends
        ),
        paid = CASE WHEN _capacity - refill(
            spent + paid, greatest(0, _now - since), _size, _capacity, _per_second, _window_ends
        ) >= _cost THEN _cost ELSE 0 END,
        since = CASE WHEN _now - since < _window_ends AND spent + paid > 0
            THEN least(since, _now) ELSE _now END,
        full_by = _now + least(_refill_time, (spent + paid + _cost) / nullif(_per_second, 0))
    WHERE ref = _ref RETURNING ARRAY[spent, since, paid] INTO bucket;
    IF NOT FOUND THEN
        _refill_time := least(_refill_time, _cost / nullif(_per_second, 0));
        INSERT INTO buckets (ref, spent, paid, since, full_by, due_at, namespace) VALUES (
            _ref, 0, CASE WHEN _capacity >= _cost THEN _cost ELSE 0 END, _now,
            _now + _refill_time, _now + _refill_time, _namespace
        ) RETURNING ARRAY[spent, since, paid] INTO bucket;
    END IF;
END $$;

-- Each of `_draws` is the arguments of `draw`, from `_ref` on.
CREATE OR REPLACE FUNCTION take(trip trip, _draws jsonb) RETURNS reply LANGUAGE plpgsql AS $$
DECLARE
    d jsonb;
    drawn float8[];
BEGIN
    FOR number IN 0..jsonb_array_length(_draws) - 1 LOOP
        d := _draws->number;
        drawn := drawn || ARRAY[draw(
            trip.namespace, trip.now, (d->>0)::uuid, (d->>1)::float8, (d->>2)::float8,
            (d->>3)::float8, (d->>4)::float8, (d->>5)::float8, (d->>6)::float8
        )];
        EXIT WHEN drawn[number + 1][3] < (d->>1)::float8;
    END LOOP;
    RETURN (coalesce(to_json(drawn), '[]'), NULL::bytea, false);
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
