"""Jobs as text. A row stays one line, for grep and so that an id can be copied whole."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from rich.cells import cell_len

from longrun import JobAttempt, JobRecord, JobStep, JobSummary
from longrun.cli.terminal import printable

_WIDEST_PADDED = 48  # One long value must not widen every row.


def print_list(jobs: Sequence[JobSummary]) -> None:
    if jobs:
        _print_table([_cells(jobs[0]), *(_cells(job).values() for job in jobs)])
    else:
        print("No jobs.")


def print_record(job: JobRecord) -> None:
    cells = _cells(job) | {
        "outcome": "abandoned" if job.abandoned else job.outcome,
        "user": job.user,
        "key": job.key,
        "worker": job.worker,
        "phase": job.phase,
        "label": job.progress and job.progress.label,
        "error": job.error,
    }
    _print_table([item for item in cells.items() if item[1]])
    heads = ["started at", "ran for", "outcome"]
    if job.attempt > 1:
        print()
        rows = [[it.number, it.worker or "", *_span(job, it)] for it in job.attempts]
        _print_table([["attempt", "worker", *heads], *rows])
    if job.steps:
        print()
        rows = [[it.name, it.attempt, *_span(job, it)] for it in job.steps]
        _print_table([["step", "attempt", *heads], *rows])
        if job.step_count > len(rows):
            print(f"These are the first and the last of {job.step_count:,} steps.")
    if job.traceback:
        print()
        for line in job.traceback.rstrip("\n").split(
            "\n"
        ):  # Set off, so that none passes for ours.
            print(f"| {printable(line)}")


def _cells(job: JobSummary) -> dict[str, object]:
    at = job.progress
    counts = [f"{it:,}" for it in (at.done, at.total) if it is not None] if at else []
    return {
        "job": job.id,
        "account": job.account,
        "kind": job.kind,
        "status": job.status,
        "progress": "/".join(counts),
        "started (UTC)": f"{datetime.fromtimestamp(job.started_at, UTC):%m-%d %H:%M:%S}",
        "ran for": f"{job.elapsed:.1f} s",
        "request": f"{job.method} {job.path}" if job.method else "",
    }


def _span(job: JobRecord, it: JobAttempt | JobStep) -> list[str]:
    took = "" if it.ended_at is None else f"{max(0.0, it.ended_at - it.started_at):.3f} s"
    return [f"+{max(0.0, it.started_at - job.started_at):.3f} s", took, it.outcome]


def _print_table(rows: Iterable[Iterable[object]]) -> None:
    """rich's `Table` takes half a second for a thousand rows."""
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [min(_WIDEST_PADDED, max(map(cell_len, it))) for it in zip(*texts, strict=True)]
    for row in texts:
        cells = (it + " " * (width - cell_len(it)) for it, width in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())
