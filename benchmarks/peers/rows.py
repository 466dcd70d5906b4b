"""The rows of this group, in the order of its table."""

from benchmarks.peers import decisions, jobs, keyed_requests, limited_requests

ROWS = [*decisions.ROWS, *limited_requests.ROWS, *keyed_requests.ROWS, *jobs.ROWS]
