"""A job's progress: a live bar on a terminal, and a line for each tenth anywhere else."""

from typing import Self, TextIO

from httpx2 import Response
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from longrun.cli.terminal import printable
from longrun.client import JobUpdate

_WIDTH = 20


class ProgressBar:
    def __init__(self, stream: TextIO) -> None:
        self.latest: JobUpdate | None = None
        self.job_url: str | None = None
        self._stream = stream
        self._last_line: object = None
        console = Console(file=stream)
        self._is_live = stream.isatty() and console.is_interactive
        self._bar = Progress(
            TextColumn("  {task.description}", markup=False),
            BarColumn(30),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
            console=console,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=None, count="")

    def note_job(self, url: str) -> None:
        self.job_url = url

    def show(self, job: JobUpdate) -> None:
        self.latest = job
        self._draw(job.label or job.phase, job.done, job.total)

    def complete(self) -> None:
        if (job := self.latest) and job.total:
            self._draw(job.label or job.phase, job.total, job.total)

    def retrying(self, cause: Response | Exception, seconds: float) -> None:
        """Explain a pause that a server asked for, or that holds up a job."""
        was_told = isinstance(cause, Response) and "retry-after" in cause.headers
        if was_told or self.latest:
            what = f"Got {cause.status_code}" if isinstance(cause, Response) else "No connection"
            self._draw(f"{what}: trying again" + f" in {seconds:.0f} s" * was_told, None, None)

    def _draw(self, label: str, done: float | None, total: float | None) -> None:
        label = printable(label)[:40]
        share = min(max(done or 0, 0), total) / total if total and total > 0 else None
        count = "" if done is None else f"{done:,}" + (f"/{total:,}" if total else "")
        if self._is_live:
            self._bar.start()
            self._bar.tasks[0].total = None if share is None else 1  # `update` cannot unset it.
            self._bar.update(self._task, description=label, completed=share or 0, count=count)
        elif (line := (label, int((share or 0) * 10))) != self._last_line:
            self._last_line = line
            bar = "" if share is None else f"[{'#' * int(share * _WIDTH):.<{_WIDTH}}]"
            print(" ", *filter(None, [label, bar, count]), file=self._stream, flush=True)

    def stop(self) -> None:
        """Leave the terminal to the answer."""
        self._is_live = False
        if self._bar.live.is_started:
            self._bar.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
