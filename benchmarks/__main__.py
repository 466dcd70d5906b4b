"""`python -m benchmarks`. Only the standard library is there until `environment.enter` returns."""

import sys

from benchmarks.harness import environment
from benchmarks.harness.options import parse_options

if __name__ == "__main__":
    options = parse_options()
    environment.enter()

    from benchmarks.harness.session import run_session

    sys.exit(run_session(options))
