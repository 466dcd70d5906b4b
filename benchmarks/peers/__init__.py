"""longrun beside the libraries that each do one part of its work, in one process."""

from benchmarks.peers import decisions, jobs, keyed_requests, limited_requests

ROWS = [*decisions.ROWS, *limited_requests.ROWS, *keyed_requests.ROWS, *jobs.ROWS]
