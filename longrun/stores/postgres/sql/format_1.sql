-- Times are epoch seconds. A uuid is a digest of the namespace and of what it stands for.
-- Names are escaped to ASCII, since a text column takes neither NUL nor broken UTF-8.

CREATE SEQUENCE turns;  -- Orders an account's list and its LRU.

CREATE TABLE jobs (
    ref uuid PRIMARY KEY,
    account uuid NOT NULL,
    key_ref uuid,  -- Null without a key, and once freed. It starts alike for the same key.
    position bigint NOT NULL DEFAULT nextval('turns'),
    used bigint DEFAULT 0,  -- Its place in the LRU: 0 until it has an outcome, null once expired.
    size bigint NOT NULL DEFAULT 0,
    started_at float8 NOT NULL,
    alive_until float8 NOT NULL,
    ended_at float8 NOT NULL DEFAULT 0,
    due_at float8 NOT NULL,  -- When the sweep next looks at it.
    keep float8 NOT NULL,
    remember float8 NOT NULL,
    resume_within float8 NOT NULL,
    end_due float8,  -- From when any worker may call `on_end`, while that is owed.
    attempt integer NOT NULL DEFAULT 1,
    news integer NOT NULL DEFAULT 0,  -- Rises with each stop and append, for those who poll.
    cancellable boolean NOT NULL,
    has_on_end boolean NOT NULL,
    stop_requested boolean NOT NULL DEFAULT false,
    is_watched boolean NOT NULL DEFAULT false,
    has_pieces boolean NOT NULL DEFAULT false,
    is_in_doubt boolean NOT NULL DEFAULT false,  -- Its outcome may be on no standby.
    state text NOT NULL DEFAULT 'running',
    namespace text COLLATE "C" NOT NULL,
    id text NOT NULL,
    account_name text NOT NULL,
    kind text NOT NULL,
    route text NOT NULL,
    owner text NOT NULL,
    key text NOT NULL,
    fingerprint text NOT NULL,
    sameness text NOT NULL,
    twin text NOT NULL,
    taker text NOT NULL DEFAULT '',
    origin text NOT NULL DEFAULT '',
    progress bytea NOT NULL DEFAULT '',
    answer bytea
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE UNIQUE INDEX jobs_by_key ON jobs (key_ref) WHERE key_ref IS NOT NULL;
-- Merged duplicates could not be marked dead one by one, and each claim would visit them all.
CREATE INDEX jobs_by_use ON jobs (account, used) WITH (deduplicate_items = off)
    WHERE used IS NOT NULL;
CREATE INDEX jobs_by_due ON jobs (namespace, due_at);
CREATE INDEX jobs_by_start ON jobs (namespace, state, left(kind, 100), started_at)
    WHERE state NOT IN ('running', 'expired');
CREATE INDEX jobs_unsettled ON jobs (namespace)
    WHERE state = 'running' AND resume_within > 0 OR end_due IS NOT NULL;

-- The totals of each account that keeps an answer.
CREATE TABLE lrus (
    account uuid PRIMARY KEY,
    answers bigint NOT NULL,
    size bigint NOT NULL,
    first_expiry float8 NOT NULL,  -- None expires before this.
    evicted_to bigint NOT NULL DEFAULT 0  -- The index holds only dead entries up to this use.
) WITH (fillfactor = 50);

CREATE TABLE pieces (
    ref uuid,
    number bigint,
    piece bytea NOT NULL,
    PRIMARY KEY (ref, number)
);
-- Compressing takes longer than writing.
ALTER TABLE jobs ALTER answer SET STORAGE EXTERNAL;
ALTER TABLE pieces ALTER piece SET STORAGE EXTERNAL;

CREATE TABLE withdrawals (ref uuid PRIMARY KEY, until float8 NOT NULL, namespace text NOT NULL);

CREATE TABLE buckets (
    ref uuid PRIMARY KEY,
    spent float8 NOT NULL,  -- Before the last draw.
    paid float8 NOT NULL,  -- By the last draw.
    since float8 NOT NULL,
    full_by float8 NOT NULL,
    due_at float8 NOT NULL,  -- Only the sweep moves it, so that a draw writes to no index.
    namespace text COLLATE "C" NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX buckets_by_due ON buckets (namespace, due_at);

CREATE TABLE slots (
    pool uuid,
    holder text COLLATE "C",
    until float8 NOT NULL,
    namespace text NOT NULL,
    PRIMARY KEY (pool, holder)
);

-- What holds for all the steps of a trip. `now` is for expiry and refill.
CREATE TYPE trip AS (namespace text, now float8, lease_now float8);

CREATE TYPE reply AS (value json, data bytea, must_last boolean);
