"""The rows of this group, in the order of its table."""

from benchmarks.reach import following, memory, overheads, simulation, waiting

ROWS = [*overheads.ROWS, *waiting.ROWS, *memory.ROWS, *following.ROWS, *simulation.ROWS]
