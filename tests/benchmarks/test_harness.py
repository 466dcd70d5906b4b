"""The harness is fair, and fails a row whose work was not done. It needs none of the peers."""

import logging
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from benchmarks.harness import BARE, FLOOR, MEMORY, SQLITE, contest, overhead, scaling, spawned
from benchmarks.harness.report import as_markdown
from benchmarks.harness.turns import Row
from tests.support.processes import PROJECT_ROOT, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks run on Linux")


def measured(row, quick=False):
    """In a new interpreter, since a row forks and other tests leave threads in this one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(row.measure, quick).result()


def row_of(*sides, rounds=2, store=MEMORY):
    return Row("work", store, dict(zip("ab", sides, strict=False)), dict, rounds, 0.002)


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "gone"


async def noting_the_time(trial):
    for _ in trial.turns:
        trial.found.append((time.monotonic(), trial.store.url))


def test_sides_take_turns_in_alternating_order_on_stores_of_their_own():
    found = measured(row_of(noting_the_time, noting_the_time, store=SQLITE))

    turns = sorted((at, name) for name, samples in found.items() for at, _ in samples)
    assert [name for _, name in turns] == ["b", "a", "a", "b"]  # After the warm-up's a, b.
    assert found["a"][0][1] != found["b"][0][1]


async def with_a_worker(file, trial):
    with spawned(time.sleep, 60) as pid:
        file.write_text(str(pid))
        await trial.time(abs)


async def watching_the_worker(file, trial):
    for _ in trial.turns:
        eventually(lambda: state_of(file.read_text()) == "T", timeout=5)
    raise RuntimeError("it was paused")


def test_a_sides_worker_is_paused_outside_its_turn_and_ends_with_a_failed_row(tmp_path):
    file = tmp_path / "pid"
    with pytest.raises(ChildProcessError, match="RuntimeError: it was paused"):
        measured(row_of(partial(with_a_worker, file), partial(watching_the_worker, file)))
    eventually(lambda: state_of(file.read_text()) in ("gone", "Z"))


async def numbering(is_async, trial):
    numbers = []

    async def note(number):
        numbers.append(number)

    steps = await trial.time(note if is_async else numbers.append, callers=3)
    assert steps > 3 and sorted(numbers) == list(range(steps))


def test_each_step_is_taken_once_whether_sync_or_async():
    found = measured(row_of(partial(numbering, False), partial(numbering, True)))
    assert [len(samples) for samples in found.values()] == [2, 2]


async def wrong_result(trial):
    assert await trial.time(abs) == 0, "a wrong result"


async def warned(trial):
    await trial.time(abs)
    logging.getLogger("longrun.limits").warning("the store is away")


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize(("side", "cause"), [(wrong_result, "wrong result"), (warned, "is away")])
def test_a_failed_check_or_a_warning_fails_the_row(side, cause, quick):
    with pytest.raises(ChildProcessError, match=cause):
        measured(row_of(side), quick)


def test_the_fastest_peer_without_brackets_decides_on_the_added_time(tmp_path):
    from benchmarks.harness.chart import draw_ratios  # Each new interpreter imports this module.

    times = {"longrun": [3, 3], "(unsafe)": [2, 2], "slow": [9, 9], "fast": [4, 4], BARE: [1, 1]}
    (ratio,) = contest("work", MEMORY, 2, {}).conclude(times)

    assert as_markdown("peers", [ratio]).splitlines()[4:] == [
        "| work | memory | 2 s ± 0% | fast | 3 s ± 0% | 1.5x ± 0% | 2x | **missed** |",
        "|  |  |  | slow | 8 s ± 0% | 4x ± 0% |  |  |",
        "|  |  |  | (unsafe) | 1 s ± 0% | 0.5x ± 0% |  |  |",
        "",
        "Targets met: 0 of 1.",
    ]
    draw_ratios([ratio], tmp_path / "ratios.svg")
    assert "1.5x  fast" in (tmp_path / "ratios.svg").read_text()


def test_a_floor_is_set_against_the_fastest_peer_and_decides_nothing():
    times = {"longrun": [3], FLOOR: [2], "slow": [9], "fast": [7], BARE: [1]}
    added = overhead("work", None, None, "seconds", 3, floor=wrong_result).conclude(times)
    (ratio,) = contest("work", MEMORY, 2, {}).conclude(times)

    assert as_markdown("peers", [ratio]).splitlines()[4:7] == [
        "| work | memory | 2 s | fast | 6 s | 3x | 2x | met |",
        "|  |  |  | slow | 8 s | 4x |  |  |",
        "| its floor |  | 1 s | fast | 6 s | 6x |  |  |",
    ]
    assert [(it.samples, it.met) for it in added] == [([2], True), ([1], None)]


def test_rates_and_growth_are_judged_the_right_way_round():
    (rate,) = contest("work", MEMORY, 2, {}, "per second").conclude({"longrun": [1], "peer": [4]})
    row = scaling("work", MEMORY, None, (1, 10), "jobs")
    (growth,) = row.conclude({"1 jobs": [1], "10 jobs": [2]})

    assert (rate.ratios("peer"), rate.met) == ([4], True)
    assert (growth.growth, growth.met) == (2, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-m benchmarks peer", "'peer' is not one of"),
        ("-m benchmarks --chart ratios.gif", ".png or .svg"),
        ("-m benchmarks --json nowhere/all.json", "no folder nowhere"),
        ("-O -m benchmarks", "without -O"),
    ],
)
def test_a_bad_command_is_refused_before_anything_runs(arguments, cause):
    command = [sys.executable, *arguments.split()]
    done = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and cause in done.stderr
