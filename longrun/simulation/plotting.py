"""A report over time, as a picture."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from longrun import ConfigError, MissingExtra
from longrun.simulation.report import Report, byte_unit, time_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {
    0: "#444444", 200: "#2a9d8f", 202: "#8ecae6", 400: "#bc8a5f", 404: "#b0b0b0", 410: "#9b72cf",
    429: "#f4a93c", 500: "#d62839", 503: "#f28fb1", 504: "#7f1d1d",
}  # fmt: skip


def check_plot_file(file: str | os.PathLike[str]) -> None:
    """Raise now what `plot` would raise after a long run."""
    path, formats = Path(file), _new_figure().canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ConfigError(f"the plot's file must end in .png, .svg or .pdf, unlike {path.name!r}")
    if not path.parent.is_dir():
        raise ConfigError(f"the plot cannot be written: there is no folder {str(path.parent)!r}")


def plot(report: Report, file: str | os.PathLike[str]) -> None:
    """Draw answers by status, running jobs and kept bytes. The file's ending sets its format."""
    check_plot_file(file)
    draw(report).savefig(file, dpi=100)


def draw(report: Report) -> "Figure":
    figure, samples = _new_figure(), report.timeline
    answers, running, kept = figure.subplots(3, sharex=True, height_ratios=[2, 1, 1])
    unit, unit_name = time_unit(report.seconds)
    edges = [0.0, *(it.at for it in samples)]
    minutes = [(it.at - start) / 60 for it, start in zip(samples, edges, strict=False)]
    times = [it / unit for it in edges]

    below = [0.0] * len(samples)
    for status in sorted({status for it in samples for status in it.answers}, key=_stack_order):
        rates = (
            it.answers.get(status, 0) / span for it, span in zip(samples, minutes, strict=True)
        )
        top = [base + rate for base, rate in zip(below, rates, strict=True)]
        label, colour = str(status or "none"), _COLOURS.get(status)
        answers.stairs(top, times, baseline=below, fill=True, color=colour, label=label)
        below = top
    if report.requests:
        answers.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)
    answers.set_title(f"{report.scenario}, seed {report.seed}", loc="left", parse_math=False)
    answers.set_ylabel("answers a minute")

    running.stairs([it.running for it in samples], times, color="#264653")
    running.set_ylabel("running jobs")
    running.yaxis.get_major_locator().set_params(integer=True)
    scale, scale_name = byte_unit(report.most_kept_bytes)
    kept.plot(times, [0, *(it.kept_bytes / scale for it in samples)], color="#264653")
    kept.set_ylabel(f"kept {scale_name}")
    kept.set_xlabel(unit_name + (" (dotted lines: faults)" if report.faults else ""))
    for axes in (answers, running, kept):
        axes.set_xlim(0, times[-1])
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
    strikes = [at / unit for at, _ in report.faults]
    running.vlines(strikes, *running.get_ylim(), color="#d62839", linestyle=":", linewidth=0.8)
    figure.align_ylabels()
    return figure


def _stack_order(status: int) -> int:
    return status or 1000


def _new_figure() -> "Figure":
    try:
        from matplotlib.figure import Figure
    except ModuleNotFoundError as error:
        raise MissingExtra("A plot", "plot") from error
    return Figure(figsize=(9, 6), layout="constrained")
