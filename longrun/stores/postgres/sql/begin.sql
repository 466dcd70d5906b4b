BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL client_min_messages = warning;
SET LOCAL synchronous_commit = on;

DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(1819242087, -1);  -- Processes that start together take turns.
    -- IF NOT EXISTS would ask for the right to create a schema, even where there is one.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'longrun') THEN
        CREATE SCHEMA longrun;
    END IF;
END $$;

SET LOCAL search_path = longrun, pg_temp;
CREATE TABLE IF NOT EXISTS format (  -- A row for each upgrade.
    revision integer PRIMARY KEY,
    version integer NOT NULL,
    oldest_served integer NOT NULL
);
