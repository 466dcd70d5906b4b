"""The schema `longrun`: its DDL, and bringing a database up to it."""

from collections.abc import Callable
from importlib.resources import files

from psycopg import sql

from longrun.core.errors import StoreMisconfigured
from longrun.stores.postgres.errors import ServerError

# Each format has a file that leads to it from the one before.
FORMAT = 1
# Rises with each release that changes any SQL. The functions are then replaced.
REVISION = 1
# The oldest format whose workers these tables and functions still serve.
OLDEST_SERVED = 1
_FUNCTIONS = ("rules", "jobs", "search", "limits", "sweep", "trip")

_UNLESS_STORED = """DO $format$ BEGIN
IF NOT EXISTS (SELECT FROM format WHERE version >= {number}) THEN

{script}
END IF;
END $format$;
"""
_REFUSE_NEWER = """DO $$ BEGIN
    IF EXISTS (SELECT FROM format WHERE revision > {revision}) THEN
        RAISE 'the schema is from a newer longrun';
    END IF;
END $$;
"""
_RECORD = "INSERT INTO format VALUES ({}, {}, {}) ON CONFLICT DO NOTHING;"
_GRANT = """GRANT USAGE ON SCHEMA longrun TO {role};
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA longrun TO {role};
GRANT USAGE ON ALL SEQUENCES IN SCHEMA longrun TO {role};
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA longrun TO {role};
"""
_HAS_FORMAT = "SELECT 1 FROM pg_tables WHERE schemaname = 'longrun' AND tablename = 'format'"
_STORED = """SELECT concat_ws(' ', revision, version, oldest_served)
FROM longrun.format ORDER BY revision DESC LIMIT 1"""

# Runs some statements, and gives the first value of the last, if it has one.
Execute = Callable[[str], bytes | None]


def ddl(role: str | None = None) -> str:
    """A script that creates or upgrades the schema, and lets `role` use it. It may run again."""
    grants = sql.SQL(_GRANT).format(role=sql.Identifier(role)).as_string() if role else ""
    formats = [
        _UNLESS_STORED.format(number=number, script=_script(f"format_{number}"))
        for number in range(1, FORMAT + 1)
    ]
    start = [_script("begin"), _REFUSE_NEWER.format(revision=REVISION)]
    end = [_RECORD.format(REVISION, FORMAT, OLDEST_SERVED), grants, "COMMIT;"]
    return "\n".join([*start, *formats, *map(_script, _FUNCTIONS), *end])


def migrate(execute: Execute, may_create: bool) -> None:
    try:
        if (found := _stored_revision(execute)) >= REVISION:
            return
        if not found and not may_create:
            raise StoreMisconfigured(
                "there is no store in that database: it has no schema 'longrun'"
            )
        execute(ddl())
    except ServerError as error:
        # A table or a type of that name exists, or its `format` has other columns.
        if error.code not in ("42P07", "42710", "42703"):
            raise
        raise StoreMisconfigured(f"the schema 'longrun' is another program's: {error}") from None


def _stored_revision(execute: Execute) -> int:
    stored = (execute(_HAS_FORMAT) and execute(_STORED)) or b"0 0 0"
    revision, version, oldest_served = map(int, stored.split())
    if oldest_served > FORMAT:
        raise StoreMisconfigured(
            f"the schema 'longrun' has format {version}, from a newer longrun: "
            f"this one knows up to {FORMAT}"
        )
    return revision


def _script(name: str) -> str:
    return (files(__package__) / "sql" / f"{name}.sql").read_text("ascii")
