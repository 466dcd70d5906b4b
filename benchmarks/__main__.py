"""`python -m benchmarks`: select rows, measure them, report."""

import argparse
import cProfile
import importlib
import pstats
import signal
import sys
import time
import traceback
from contextlib import nullcontext
from pathlib import Path

from benchmarks.harness import report
from benchmarks.harness.results import Ratio, Result
from benchmarks.harness.turns import Row

GROUPS = {
    "peers": [
        "decisions",
        "limited_requests",
        "keyed_requests",
        "distant_stores",
        "jobs",
        "steps",
        "streams",
    ],
    "sockets": ["wrk"],
    "reach": [
        "overheads",
        "marked",
        "waiting",
        "memory",
        "following",
        "resuming",
        "inspecting",
        "streams",
        "simulation",
    ],
    "breadth": ["calls", "endpoints", "bodies", "scale", "interfaces", "expiry"],
    "soak": ["levels"],
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", epilog="See benchmarks/README.md.")
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; default all")
    add("-k", dest="words", action="append", help="only rows with all these words; may repeat")
    add("--list", action="store_true", help="name the rows and run nothing")
    add("--quick", action="store_true", help="tiny sizes: checks the work, and judges no speed")
    add("--loop", type=float, metavar="SECONDS", help="run only longrun's side, in this process")
    add("--profile", action="store_true", help="as --loop (3 s by default), under cProfile")
    add("--json", type=Path, metavar="FILE", help="also write every sample as JSON")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios, as .png or .svg")
    options = parser.parse_args()
    if not __debug__:
        parser.error("rows check their work with `assert`, so Python must run without -O")
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"{unknown.pop()!r} is not one of {', '.join(GROUPS)}")
    if options.chart and options.chart.suffix.lower() not in (".png", ".svg"):
        parser.error("--chart takes a file name that ends in .png or .svg")
    for file in filter(None, (options.json, options.chart)):
        if not file.parent.is_dir():
            parser.error(f"there is no folder {file.parent}")
    return options


def select(group: str, phrases: list[str]) -> list[Row]:
    try:
        modules = [importlib.import_module(f"benchmarks.{group}.{it}") for it in GROUPS[group]]
    except ModuleNotFoundError as error:
        sys.exit(f"{error}: benchmarks/README.md says what to install.")
    return [row for module in modules for row in module.ROWS if any(map(row.matches, phrases))]


def measure(groups: dict[str, list[Row]], options: argparse.Namespace) -> list[str]:
    """Returns the rows that failed to do their work. A missed target is only reported."""
    setting, failed = report.describe_setting(), []
    print(*(f"- {name}: {value}" for name, value in setting.items()), sep="\n", end="\n\n")
    results: dict[str, list[Result]] = {group: [] for group in groups}
    for group, rows in groups.items():
        for row in rows:
            started = time.monotonic()
            try:
                results[group] += row.measure(options.quick)
            except Exception:
                failed.append(row.name)
                traceback.print_exc()
            outcome = "failed" if row.name in failed else f"{time.monotonic() - started:.1f} s"
            print(f"{row.name}: {outcome}", file=sys.stderr)
        if not options.quick:
            print(report.as_markdown(group, results[group]), flush=True)
    if options.json:
        options.json.write_text(report.as_json(setting, results, failed))
    if options.chart:
        from benchmarks.harness.chart import draw_ratios  # numpy's threads would outlive a fork.

        ratios = [it for found in results.values() for it in found if isinstance(it, Ratio)]
        draw_ratios(ratios, options.chart)
    return failed


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Leave no paused process behind.
    phrases = options.words or [""]
    groups = {it: rows for it in options.groups or GROUPS if (rows := select(it, phrases))}
    rows = [row for found in groups.values() for row in found]
    if not rows:
        sys.exit("No row has those words in its name. --list names the rows.")
    if options.list:
        print(*(f"{group}: {row.name}" for group in groups for row in groups[group]), sep="\n")
    elif options.loop or options.profile:
        for row in rows:
            with cProfile.Profile() if options.profile else nullcontext() as profile:
                print(row.name, *row.loop(options.quick, options.loop or 3), sep="\n")
            if profile:
                pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(35)
    else:
        failed = measure(groups, options)
        print(f"rows: {len(rows) - len(failed)} passed, {len(failed)} failed", *failed, sep="\n")
        sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
