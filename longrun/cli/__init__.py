"""The `longrun` command. This module loads without any extra, so that it can name a missing one."""

import sys
from importlib.util import find_spec

from longrun import ConfigError, LongrunError, MissingExtra
from longrun.cli.terminal import complain


def main() -> None:
    try:
        if sys.argv[1:2] == ["demo"]:  # These extras include the last, so name them first.
            require("longrun demo", "demo", "starlette", "uvicorn", "mcp", "typer")
        if sys.argv[1:2] == ["dashboard"]:
            require("longrun dashboard", "dashboard", "starlette", "uvicorn", "typer")
        require("The longrun command", "cli", "typer", "rich", "httpx2")
        from longrun.cli.commands import app

        app(prog_name="longrun")
    except (LongrunError, OSError) as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, ConfigError) else 1)


def require(feature: str, extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise MissingExtra(feature, extra)
