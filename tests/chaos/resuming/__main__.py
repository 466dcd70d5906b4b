"""python -m tests.chaos.resuming --store sqlite|redis|postgres --jobs N --faults deploys"""

import argparse
import contextlib
import sys
import tempfile

from tests.chaos.__main__ import positive
from tests.chaos.resuming.driver import FAULTS, run_chaos
from tests.chaos.stores import STORES

_MOST_SHOWN = 20


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.resuming")
    parser.add_argument("--store", type=str.lower, choices=STORES, required=True)
    parser.add_argument("--jobs", type=positive, default=10_000, help="the fewest to start")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--seed", type=int, default=0, help="fixes the jobs and the faults")
    options = parser.parse_args(arguments)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="longrun-chaos-"))
        url = stack.enter_context(STORES[options.store](folder)).url
        audit = run_chaos(folder, url, options.jobs, options.seed, options.faults)

    for name, count in {**audit.counts, "violations": len(audit.violations)}.items():
        print(f"{name:<44}{count:>9,}")
    for violation in audit.violations[:_MOST_SHOWN]:
        print(violation)
    return 1 if audit.violations else 0


if __name__ == "__main__":
    sys.exit(main())
