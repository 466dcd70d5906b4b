-- Each kind of write waits in a queue, and a trigger applies it as it leaves.
CREATE TEMP TABLE replies (step, allowed, spent, since, now);
CREATE TEMP TRIGGER batch AFTER UPDATE ON clock BEGIN
    DELETE FROM replies; DELETE FROM draws; DELETE FROM sweeps; DELETE FROM leases;
END;

-- `Rate.take`. It replies with the refilled bucket, unless the step's last draw was refused.
CREATE TEMP TABLE draws (step, name, cost, size, capacity, per_second, period, is_window);
CREATE TEMP TRIGGER take AFTER DELETE ON draws
WHEN (SELECT step = OLD.step AND NOT allowed FROM replies ORDER BY rowid DESC) IS NOT 1 BEGIN
    INSERT INTO replies SELECT OLD.step, OLD.capacity - spent - OLD.cost >= 0, spent,
        CASE WHEN OLD.is_window AND spent THEN since ELSE now END, now
    FROM (SELECT since, now, CASE
        WHEN NOT OLD.is_window THEN max(0.0, spent - (now - since) * OLD.per_second)
        WHEN now - since >= OLD.period - 1e-6 THEN 0.0 ELSE spent END AS spent
    FROM (SELECT CASE WHEN spent > OLD.capacity THEN OLD.size ELSE ifnull(spent, 0.0) END AS spent,
        -- A count from just ahead is one that got the lock first, not a clock that stepped back.
        CASE WHEN since - now BETWEEN 0 AND 5 THEN since ELSE now END AS now,
        CASE WHEN since - now <= 5 THEN since ELSE now END AS since
    FROM clock LEFT JOIN buckets ON name = OLD.name));
    REPLACE INTO buckets SELECT OLD.name, spent + allowed * OLD.cost, since, since + CASE
        WHEN OLD.is_window THEN OLD.period ELSE (spent + allowed * OLD.cost) / OLD.per_second END
    FROM replies WHERE rowid = last_insert_rowid();
END;

CREATE TEMP TABLE sweeps (step, after_name, last_name);
CREATE TEMP TRIGGER sweep AFTER DELETE ON sweeps BEGIN
    DELETE FROM buckets
    WHERE name > OLD.after_name AND name <= OLD.last_name AND full_at <= (SELECT now FROM clock);
END;

-- A holder's own slot is always leased anew. Only with a `size` can it take a free one.
CREATE TEMP TABLE leases (step, pool, holder, lease, size);
CREATE TEMP TRIGGER lease AFTER DELETE ON leases BEGIN
    DELETE FROM slots WHERE pool = OLD.pool AND OLD.size
        AND (SELECT lease_until <= lease_now OR lease_from > lease_now + 60 FROM clock);
    REPLACE INTO slots SELECT OLD.pool, OLD.holder, lease_now, lease_now + OLD.lease FROM clock
    WHERE EXISTS (SELECT 1 FROM slots WHERE pool = OLD.pool AND holder = OLD.holder)
        OR OLD.size AND OLD.size > (SELECT count(*) FROM slots WHERE pool = OLD.pool);
    INSERT INTO replies (step) SELECT OLD.step WHERE OLD.size AND changes();
    DELETE FROM slots WHERE pool = OLD.pool AND holder = OLD.holder AND OLD.lease = 0;
END;
