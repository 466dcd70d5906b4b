"""Jobs as text. A row stays one line, for grep and so that an id can be copied whole."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from rich.cells import cell_len

from longrun import JobAttempt, JobRecord, JobStep, JobSummary, Status
from longrun.cli.terminal import printable

_WIDEST_PADDED = 48  # One long value must not widen every row.


def list_as_text(jobs: Sequence[JobSummary]) -> str:
    rows = [_cells(job) for job in jobs]
    return _table([rows[0], *(it.values() for it in rows)]) if rows else "No jobs."


def record_as_text(job: JobRecord) -> str:
    cells = _cells(job) | {
        "user": job.user,
        "key": job.key,
        "phase": job.phase != job.status and job.phase,
        "label": job.progress and job.progress.label,
        "error after its answer" if job.status is Status.COMPLETED else "error": job.error,
    }
    parts = [_table(item for item in cells.items() if item[1])]
    heads = ["started at", "ran for", "outcome"]
    if job.attempt > 1:
        rows = [[it.number, it.worker or "", *_span(job, it)] for it in job.attempts]
        parts.append(_table([["attempt", "worker", *heads], *rows]))
    if job.steps:
        rows = [[it.name, it.attempt, *_span(job, it)] for it in job.steps]
        parts.append(_table([["step", "attempt", *heads], *rows]))
        if job.step_count > len(rows):
            parts.append(f"These are the first and the last of {job.step_count:,} steps.")
    if job.traceback:  # Set off, so that no line of it passes for ours.
        lines = job.traceback.rstrip("\n").split("\n")
        parts.append("\n".join(f"| {printable(line)}" for line in lines))
    return "\n\n".join(parts)


def _cells(job: JobSummary) -> dict[str, object]:
    at = job.progress
    counts = [f"{it:,}" for it in (at.done, at.total) if it is not None] if at else []
    status, outcome = str(job.status), "abandoned" if job.abandoned else str(job.outcome)
    if job.awaits_worker:
        outcome = "awaits a worker"
    return {
        "job": job.id,
        "account": job.account,
        "kind": job.kind,
        "status": status if outcome == status else f"{status} ({outcome})",
        "progress": "/".join(counts),
        "started (UTC)": f"{datetime.fromtimestamp(job.started_at, UTC):%m-%d %H:%M:%S}",
        "ran for": _duration(job.elapsed),
        "worker": job.worker or "",
        "request": f"{job.method} {job.path}" if job.method else "",
    }


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _span(job: JobRecord, it: JobAttempt | JobStep) -> list[str]:
    took = "" if it.ended_at is None else f"{max(0.0, it.ended_at - it.started_at):.3f} s"
    return [f"+{max(0.0, it.started_at - job.started_at):.3f} s", took, it.outcome]


def _table(rows: Iterable[Iterable[object]]) -> str:
    """rich's `Table` takes half a second for a thousand rows."""
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [
        max((it for it in map(cell_len, column) if it <= _WIDEST_PADDED), default=0)
        for column in zip(*texts, strict=True)
    ]

    def line(row: list[str]) -> str:
        cells = (it + " " * (width - cell_len(it)) for it, width in zip(row, widths, strict=True))
        return "  ".join(cells).rstrip()

    return "\n".join(map(line, texts))
