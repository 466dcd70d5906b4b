"""The schema `longrun`: its DDL, and bringing a database up to it."""

from collections.abc import Callable
from importlib.resources import files

from psycopg import sql

from longrun.core.errors import StoreMisconfigured
from longrun.stores.postgres.errors import ServerError

# Each format has a file that leads to it from the one before. The functions are then replaced.
FORMAT = 1
_FUNCTIONS = ("rules", "jobs", "limits", "sweep", "trip")

_UNLESS_STORED = """DO $format$ BEGIN
IF NOT EXISTS (SELECT FROM format WHERE version = {number}) THEN

{script}
INSERT INTO format VALUES ({number});
END IF;
END $format$;
"""
_REFUSE_NEWER = f"""DO $$ BEGIN
    IF EXISTS (SELECT FROM format WHERE version > {FORMAT}) THEN
        RAISE 'the schema is from a newer longrun';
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
    """A script that creates or upgrades the schema, and lets `role` use it. It may run again."""
    grants = sql.SQL(_GRANT).format(role=sql.Identifier(role)).as_string() if role else ""
    formats = [
        _UNLESS_STORED.format(number=number, script=_script(f"format_{number}"))
        for number in range(1, FORMAT + 1)
    ]
    functions = map(_script, _FUNCTIONS)
    return "\n".join([_script("begin"), _REFUSE_NEWER, *formats, *functions, grants, "COMMIT;"])


def migrate(execute: Execute, may_create: bool) -> None:
    if (found := _stored_format(execute)) == FORMAT:
        return
    if not found and not may_create:
        raise StoreMisconfigured("there is no store in that database: it has no schema 'longrun'")
    try:
        execute(ddl())
    except ServerError as error:
        if error.code not in ("42P07", "42710"):  # A table or a type of that name exists.
            raise
        raise StoreMisconfigured(f"the schema 'longrun' is another program's: {error}") from None


def _stored_format(execute: Execute) -> int:
    found = int((execute(_HAS_FORMAT) and execute("SELECT max(version) FROM longrun.format")) or 0)
    if found > FORMAT:
        raise StoreMisconfigured(
            f"the schema 'longrun' has format {found}, from a newer longrun: "
            f"this one knows up to {FORMAT}"
        )
    return found


def _script(name: str) -> str:
    return (files(__package__) / "sql" / f"{name}.sql").read_text("ascii")
