"""`longrun schema`: PostgreSQL's DDL, for a database in which the app may create nothing."""

from typing import Annotated

import typer

from longrun import MissingExtra


def schema(
    role: Annotated[
        str | None, typer.Option(help="The app's role, to be granted the use of the schema.")
    ] = None,
) -> None:
    """Print the SQL that creates longrun's schema in PostgreSQL."""
    try:
        from longrun.stores.postgres import ddl
    except ImportError as error:
        raise MissingExtra("longrun schema", "postgres") from error
    print(ddl(role))
