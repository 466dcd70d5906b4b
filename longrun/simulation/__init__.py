"""See what a policy will do before you ship it: the real engine and stores, on virtual time."""

from longrun.simulation.catalog import SCENARIOS, scenario_named
from longrun.simulation.faults import ClockStep, Crash, Deploy, Outage, Pause
from longrun.simulation.ledger import InvariantBroken
from longrun.simulation.plotting import check_plot_file, plot
from longrun.simulation.report import Calls, Report, Sample
from longrun.simulation.run import simulate
from longrun.simulation.scenario import Habits, Scenario, Traffic

__all__ = [
    "SCENARIOS",
    "Calls",
    "ClockStep",
    "Crash",
    "Deploy",
    "Habits",
    "InvariantBroken",
    "Outage",
    "Pause",
    "Report",
    "Sample",
    "Scenario",
    "Traffic",
    "check_plot_file",
    "plot",
    "scenario_named",
    "simulate",
]
