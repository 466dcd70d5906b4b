"""The rows of this group, in the order of its table."""

from benchmarks.breadth import bodies, calls, endpoints, expiry, interfaces, scale

ROWS = [*calls.ROWS, *endpoints.ROWS, *bodies.ROWS, *scale.ROWS, *interfaces.ROWS, *expiry.ROWS]
