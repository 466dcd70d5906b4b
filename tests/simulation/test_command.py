"""`longrun simulate`, and its plot."""

import json
import os
import subprocess
import sys

import pytest

from longrun import MissingExtra
from longrun.simulation import SCENARIOS, plot, simulate
from longrun.simulation.plotting import draw
from tests.simulation.support import policy, scenario

OWN_MODULE = """
from longrun import Kind, Longrun, Route, bearer_token
from longrun.simulation import Scenario, Traffic

print("starting up")
routes = [Route("POST /reports", Kind("report", max_running=1))]
lr = Longrun("sqlite:///real.db", identify=bearer_token({}), routes=routes)
monday = Scenario("monday", 600, Traffic("staff", "10/minute"))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "service.py").write_text(OWN_MODULE)

    def run(*arguments, **environment):
        return subprocess.run(
            [sys.executable, "-B", "-P", "-m", "longrun", "simulate", *arguments],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )

    return run


def test_one_seed_gives_the_same_output_in_any_process(run):
    first, second = (run("Bad_Day", "--seed", "7", "--json", PYTHONHASHSEED=it) for it in "12")
    assert first.stdout == second.stdout
    assert (first.returncode, first.stderr) == (0, "")
    report = json.loads(first.stdout)
    assert (report["scenario"], report["seed"]) == ("bad-day", 7)
    assert sum(sum(it["answers"].values()) for it in report["timeline"]) == report["requests"]


def test_a_summary_and_a_plot(run, tmp_path):
    done = run("crash-loop", "--plot", "run.PNG")
    assert done.stdout.startswith("crash-loop, seed 0: ")
    assert "500 job_interrupted" in done.stdout and "invariants: all held" in done.stdout
    assert (tmp_path / "run.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("store", ["memory", "SQLite"])
def test_a_users_own_scenario_and_policy(run, tmp_path, store):
    done = run("service:monday", "--policy", "./service.py:lr", "--json", "--store", store)
    report = json.loads(done.stdout)
    assert report["most_running"] == 1 and report["answers"]["429 job_capacity_busy"] > 0
    assert [it.name for it in tmp_path.iterdir()] == ["service.py"]


def test_a_terminal_gets_a_progress_bar_beside_the_output(run):
    done = run("service:monday", "--json", FORCE_COLOR="1", TERM="xterm")
    assert "Simulating" in done.stderr and "100%" in done.stderr
    assert json.loads(done.stdout)["scenario"] == "monday"


def test_without_a_scenario_it_lists_them(run):
    assert [line.split()[0] for line in run().stdout.splitlines()] == list(SCENARIOS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quiet-day"], "choose from steady-day"),
        (["flood", "--policy", "service"], "as module:name"),
        (["flood", "--policy", "service:app"], "did you mean 'lr'?"),
        (["flood", "--policy", "nowhere:lr"], "No module named 'nowhere'"),
        (["million", "--plot", "run.txt"], "must end in .png"),
        (["million", "--plot", "missing/run.png"], "there is no folder 'missing'"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(run, arguments, message):
    done = run(*arguments)
    assert done.returncode != 0 and done.stdout == ""
    assert message in done.stderr and "Traceback" not in done.stderr


def test_the_plot_shows_the_reports_figures():
    report = simulate(scenario(habits={"wait": 0}, size=1000), policy())
    answers, running, kept = draw(report).axes
    assert [it.get_text() for it in answers.get_legend().get_texts()] == ["202", "200"]
    rates, minutes, _ = answers.patches[-1].get_data()
    assert (rates * (minutes[1:] - minutes[:-1])).sum() == pytest.approx(report.requests)
    assert max(running.patches[0].get_data().values) == report.most_running
    assert max(kept.lines[0].get_ydata()) * 1024 == report.most_kept_bytes


def test_a_run_without_requests_has_a_summary_and_a_plot(tmp_path):
    report = simulate(scenario("1/week", duration=5), policy())
    plot(report, tmp_path / "empty.svg")
    assert "0 requests in 5 seconds" in str(report)
    assert "<svg" in (tmp_path / "empty.svg").read_text()


def test_a_plot_names_the_extra_that_it_needs(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(MissingExtra, match="'plot' extra"):
        plot(simulate(scenario(), policy()), tmp_path / "run.png")
