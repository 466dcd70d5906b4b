"""python -m tests.chaos --store sqlite|postgres|redis|sentinel|cluster --requests N --seed S"""

import argparse
import contextlib
import sys
import tempfile

from tests.chaos.driver import run_chaos
from tests.chaos.stores import STORES

_MOST_SHOWN = 20


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--store", type=str.lower, choices=STORES, required=True)
    parser.add_argument("--requests", type=positive, default=10_000, help="the fewest to send")
    parser.add_argument("--seed", type=int, default=0, help="fixes the requests and the faults")
    options = parser.parse_args(arguments)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="longrun-chaos-"))
        store = stack.enter_context(STORES[options.store](folder))
        audit = run_chaos(folder, store, options.requests, options.seed)

    for name, count in {**audit.counts, "violations": len(audit.violations)}.items():
        print(f"{name:<44}{count:>9,}")
    for violation in audit.violations[:_MOST_SHOWN]:
        print(violation)
    return 1 if audit.violations else 0


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
