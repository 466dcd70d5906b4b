"""`longrun simulate` loads each file by its path."""

import json
import subprocess
import sys

import pytest

PLAN = """
from longrun import Kind, Longrun, Route, bearer_token
from longrun.simulation import Scenario, Traffic
from {sibling} import NAME, CAP

print("loaded", NAME)
routes = [Route("POST /reports", Kind("report", max_running=CAP))]
lr = Longrun("memory://", identify=bearer_token({{}}), routes=routes)
monday = Scenario(NAME, 60, Traffic("staff", "1/second", seconds=30))
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def simulate(folder, scenario, policy):
    command = [sys.executable, "-P", "-m", "longrun", "simulate", scenario, "--policy", policy]
    return subprocess.run([*command, "--json"], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "sibling", "sibling_files"),
    [
        ("plan.py", "figures", ["figures.py"]),
        ("site.py", "shared.figures", ["shared/figures.py"]),
        ("monday.v2.py", "shared.figures", ["shared/figures.py", "shared/__init__.py"]),
        ("app/plan.py", ".figures", ["app/figures.py", "app/__init__.py"]),
    ],
)
def test_files_of_one_name_keep_their_own_siblings(tmp_path, file, sibling, sibling_files):
    for name, cap in (("old", 1), ("new", 3)):
        figures = dict.fromkeys(sibling_files, f"NAME, CAP = {name!r}, {cap}")
        write(tmp_path / name, {file: PLAN.format(sibling=sibling), **figures})
    done = simulate(tmp_path, f"old/{file}:monday", f"new/{file}:lr")
    assert done.stderr.splitlines() == ["loaded old", "loaded new"]
    report = json.loads(done.stdout)
    assert (report["scenario"], report["most_running"]) == ("old", 3)


def test_a_file_that_a_sibling_imported_runs_once(tmp_path):
    files = {"plan.py": PLAN.format(sibling="figures"), "figures.py": "NAME, CAP = 'a', 2"}
    write(tmp_path / "own", files | {"days.py": "from plan import monday"})
    done = simulate(tmp_path, "own/days.py:monday", "own/plan.py:lr")
    assert (done.returncode, done.stderr) == (0, "loaded a\n")


def test_a_missing_file_is_not_taken_for_a_module_of_its_name(tmp_path):
    done = simulate(tmp_path, "flood", "json.py:lr")
    assert done.returncode == 2 and "No such file" in done.stderr
