"""The schema `longrun`: its DDL, and bringing a database up to it."""

from collections.abc import Callable
from importlib.resources import files

from psycopg import sql

from longrun.core.errors import StoreMisconfigured
from longrun.stores.postgres.errors import Refused

# Each format has a file that leads to it from the one before. The functions are then replaced.
FORMAT = 1
_FUNCTIONS = ("rules", "jobs", "limits", "sweep", "trip")

_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = '10s';
SET LOCAL search_path = longrun, pg_temp;
"""
_TAKE_TURN = "SELECT pg_advisory_xact_lock(1819242087, -1);"
# IF NOT EXISTS would ask for the right to create a schema, even where there is one.
_CREATE_SCHEMA = """DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'longrun') THEN
        CREATE SCHEMA longrun;
    END IF;
END $$;
"""
_GRANT = """GRANT USAGE ON SCHEMA longrun TO {role};
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA longrun TO {role};
GRANT USAGE ON ALL SEQUENCES IN SCHEMA longrun TO {role};
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA longrun TO {role};
"""
_HAS_FORMAT = "SELECT 1 FROM pg_tables WHERE schemaname = 'longrun' AND tablename = 'format'"

# Runs some statements, and gives the first value of the last, if it has one.
Execute = Callable[[str], bytes | None]


def ddl(role: str | None = None) -> str:
    """A script that creates the schema, and lets `role` use it."""
    grants = sql.SQL(_GRANT).format(role=sql.Identifier(role)).as_string() if role else ""
    return "\n".join([_BEGIN, _migration(0), grants, "COMMIT;"])


def migrate(execute: Execute) -> None:
    if _stored_format(execute) == FORMAT:
        return
    execute(_BEGIN + _TAKE_TURN)
    found = _stored_format(execute)
    try:
        execute((_migration(found) if found < FORMAT else "") + "COMMIT;")
    except Refused as error:
        if error.code not in ("42P07", "42710"):  # A table or a type of that name exists.
            raise
        raise StoreMisconfigured(f"the schema 'longrun' is another program's: {error}") from None


def _stored_format(execute: Execute) -> int:
    found = execute(_HAS_FORMAT) and execute("SELECT max(version) FROM longrun.format")
    if int(found or 0) > FORMAT:
        raise StoreMisconfigured(
            f"the schema 'longrun' has format {int(found or 0)}, from a newer longrun: "
            f"this one knows up to {FORMAT}"
        )
    return int(found or 0)


def _migration(found: int) -> str:
    names = [*(f"format_{number + 1}" for number in range(found, FORMAT)), *_FUNCTIONS]
    folder = files(__package__) / "sql"
    scripts = [(folder / f"{name}.sql").read_text("ascii") for name in names]
    return "\n".join([_CREATE_SCHEMA, *scripts, f"INSERT INTO format VALUES ({FORMAT});\n"])
