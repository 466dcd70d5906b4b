"""`longrun simulate`: play a scenario against a policy, and say what happened."""

import json
import sys
from contextlib import redirect_stdout
from enum import StrEnum
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer
from rich.console import Console
from rich.progress import Progress

from longrun import Longrun
from longrun.cli.loading import Loader

if TYPE_CHECKING:
    from longrun.simulation import Report, Scenario


class Scratch(StrEnum):
    MEMORY = "memory"
    SQLITE = "sqlite"


def simulate(
    scenario: Annotated[
        str | None,
        typer.Argument(help="A scenario's name, or module:name of your own. Leave out to list."),
    ] = None,
    policy: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="Your Longrun object, in place of the demo's."),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same output.")] = 0,
    load: Annotated[float, typer.Option(help="Multiply every rate of calls by this.")] = 1.0,
    store: Annotated[
        Scratch, typer.Option(case_sensitive=False, help="The kind of temporary store to use.")
    ] = Scratch.MEMORY,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the run in a .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Play a scenario on virtual time, and check longrun's promises at every step."""
    from longrun import simulation
    from longrun.demo.policy import API_ROUTES
    from longrun.demo.policy import policy as demo_policy

    if scenario is None:
        about = {name: it.about for name, it in simulation.SCENARIOS.items()}
        lines = (f"{name:<12} {line}" for name, line in about.items())
        print(json.dumps(about) if as_json else "\n".join(lines))
        return
    with redirect_stdout(sys.stderr):  # What a policy prints must not spoil the JSON.
        is_own, find = ":" in scenario, Loader().find
        chosen = (
            find(scenario, simulation.Scenario) if is_own else simulation.scenario_named(scenario)
        )
        rules = (
            demo_policy("memory://", routes=API_ROUTES) if policy is None else find(policy, Longrun)
        )
        if plot is not None:
            simulation.check_plot_file(plot)
        report = _play(chosen.scaled(load), rules, seed, store)
    print(report.to_json() if as_json else report)
    if plot is not None:
        simulation.plot(report, plot)


def _play(scenario: "Scenario", policy: Longrun, seed: int, store: Scratch) -> "Report":
    from longrun.simulation import simulate

    errors = Console(stderr=True)
    errors.quiet = not errors.is_terminal  # In rich 13, even a disabled bar prints a line.
    bar = Progress(console=errors, transient=True, disable=errors.quiet)
    with bar, TemporaryDirectory() as folder:
        show = partial(bar.update, bar.add_task("Simulating", total=1))
        url = f"sqlite:///{quote(folder)}/simulation.db" if store is Scratch.SQLITE else None
        return simulate(
            scenario, policy, seed=seed, store=url, on_progress=lambda done: show(completed=done)
        )
