-- Each kind of step is a table. A trigger applies a row as it comes, and writes the answer into it.
-- The next batch replaces the rows.

-- `Rate.take`. It answers with the refilled bucket, unless it `follows` a draw that was not allowed.
CREATE TEMP TABLE draws (
    number INTEGER PRIMARY KEY, now, follows, name, cost, size, capacity, per_second, period,
    is_window, allowed, spent, since
);
CREATE TEMP TRIGGER refill AFTER INSERT ON draws
WHEN NOT NEW.follows OR (SELECT allowed FROM draws WHERE number = NEW.number - 1) BEGIN
    UPDATE draws SET (allowed, spent, since, now) = (SELECT NEW.capacity - spent - NEW.cost >= 0,
        spent, CASE WHEN NEW.is_window AND spent THEN since ELSE now END, now
    FROM (SELECT since, now, CASE
        WHEN NOT NEW.is_window THEN max(0.0, spent - (now - since) * NEW.per_second)
        WHEN now - since >= NEW.period - 1e-6 THEN 0.0 ELSE spent END AS spent
    FROM (SELECT CASE WHEN spent > NEW.capacity THEN NEW.size ELSE ifnull(spent, 0.0) END AS spent,
        -- A count from just ahead is one that got the lock first, not a clock that stepped back.
        CASE WHEN since - NEW.now BETWEEN 0 AND 5 THEN since ELSE NEW.now END AS now,
        CASE WHEN since - NEW.now <= 5 THEN since ELSE NEW.now END AS since
    FROM (SELECT 1) LEFT JOIN buckets ON name = NEW.name))) WHERE number = NEW.number;
END;
-- Apart, since `REPLACE ... SELECT` would make a temporary table each time.
CREATE TEMP TRIGGER pay AFTER UPDATE ON draws BEGIN
    REPLACE INTO buckets VALUES (NEW.name, NEW.spent + NEW.allowed * NEW.cost, NEW.since,
        NEW.since + CASE WHEN NEW.is_window THEN NEW.period
            ELSE (NEW.spent + NEW.allowed * NEW.cost) / NEW.per_second END);
END;

-- An index on `full_at` would spare the sweep its look at each, but double the cost of a draw.
CREATE TEMP TABLE sweeps (number INTEGER PRIMARY KEY, now, after_name, last_name);
CREATE TEMP TRIGGER sweep AFTER INSERT ON sweeps BEGIN
    UPDATE sweeps SET last_name = (SELECT max(name) FROM (
        SELECT name FROM buckets WHERE name > NEW.after_name ORDER BY name LIMIT 2000
    )) WHERE number = NEW.number;
    DELETE FROM buckets WHERE name > NEW.after_name AND full_at <= NEW.now
        AND name <= (SELECT last_name FROM sweeps WHERE number = NEW.number);
END;

-- A holder's own slot is always leased anew. Only with a `size` can it take a free one.
CREATE TEMP TABLE leases (number INTEGER PRIMARY KEY, now, pool, holder, lease, size, is_held);
CREATE TEMP TRIGGER lease AFTER INSERT ON leases BEGIN
    DELETE FROM slots WHERE pool = NEW.pool AND NEW.size
        AND (lease_until <= NEW.now OR lease_from > NEW.now + 60);
    REPLACE INTO slots SELECT NEW.pool, NEW.holder, NEW.now, NEW.now + NEW.lease
    WHERE EXISTS (SELECT 1 FROM slots WHERE pool = NEW.pool AND holder = NEW.holder)
        OR NEW.size AND NEW.size > (SELECT count(*) FROM slots WHERE pool = NEW.pool);
    UPDATE leases SET is_held = changes() WHERE number = NEW.number;
    DELETE FROM slots WHERE pool = NEW.pool AND holder = NEW.holder AND NEW.lease = 0;
END;
