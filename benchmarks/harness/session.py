"""One run of the command: select rows, measure them, report."""

import cProfile
import importlib
import pstats
import shlex
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import nullcontext

from benchmarks.harness.bench import Row, open_bench
from benchmarks.harness.options import Options
from benchmarks.harness.report import as_json, as_markdown, describe_setting
from benchmarks.harness.results import Ratio, Result


def run_session(options: Options) -> int:
    """The exit status: 1 if a row failed to do its work. A missed target is only reported."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Leave no paused process behind.
    groups = {group: rows for group in options.groups if (rows := _select(group, options))}
    if not groups:
        sys.exit("No row has those words in its name. --list names the rows.")
    if not options.list_only and options.loop is None:
        return _measure_and_report(groups, options)
    for group, rows in groups.items():
        for row in rows:
            print(f"{group}: {row.name}", flush=True)
            if options.loop is not None and not options.list_only:
                _loop(row, options.loop, options)
    return 0


def _select(group: str, options: Options) -> list[Row]:
    rows: Sequence[Row] = importlib.import_module(f"benchmarks.{group}.rows").ROWS
    selected = [row for row in rows if options.selects(row.name)]
    return [row.smaller or row for row in selected] if options.quick else selected


def _loop(row: Row, seconds: float, options: Options) -> None:
    profile = cProfile.Profile()
    with open_bench(options.quick) as bench, profile if options.profile else nullcontext():
        print(row.loop(bench, seconds))
    if options.profile:
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(35)


def _measure_and_report(groups: dict[str, list[Row]], options: Options) -> int:
    command = shlex.join(["python", "-m", "benchmarks", *sys.argv[1:]])
    setting = {"Command": f"`{command}`", **describe_setting()}
    print(*(f"- {name}: {value}" for name, value in setting.items()), sep="\n", end="\n\n")
    failed: list[str] = []
    results: dict[str, list[Result]] = {}
    for group, rows in groups.items():
        results[group] = [result for row in rows for result in _measure(row, options, failed)]
        print(as_markdown(group, results[group]), flush=True)

    everything = [result for found in results.values() for result in found]
    verdicts = [result.met for result in everything if result.met is not None]
    print(f"Targets met: {sum(verdicts)} of {len(verdicts)}.")
    for name in failed:
        print(f"Failed, so without a figure: {name}")
    if options.json:
        options.json.write_text(as_json(setting, results, failed))
    if options.chart:
        from benchmarks.harness.chart import draw_ratios  # numpy's threads would outlive a fork.

        draw_ratios([it for it in everything if isinstance(it, Ratio)], options.chart)
    return 1 if failed else 0


def _measure(row: Row, options: Options, failed: list[str]) -> Sequence[Result]:
    print(f"{row.name} ...", end=" ", file=sys.stderr, flush=True)
    started = time.monotonic()
    try:
        with open_bench(options.quick) as bench:
            results = row.measure(bench)
    except Exception:
        failed.append(row.name)
        print("failed", traceback.format_exc(), sep="\n", file=sys.stderr)
        return []
    print(f"{time.monotonic() - started:.1f} s", file=sys.stderr)
    return results
