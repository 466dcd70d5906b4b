"""The commands, by name."""

from importlib.metadata import version
from typing import Annotated

import typer

from longrun.cli.call import call
from longrun.cli.dashboard import dashboard
from longrun.cli.demo import demo
from longrun.cli.jobs import jobs
from longrun.cli.schema import schema
from longrun.cli.simulate import simulate

# Typer's own tracebacks may show local variables, and so a token.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, call, jobs, dashboard, schema, simulate):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"longrun {version('longrun')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Slow requests that outlive proxies: call them, inspect them and try them out."""
