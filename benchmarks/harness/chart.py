"""One picture of the ratios against their targets."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmarks.harness.results import Ratio, quartiles

_COLOURS = {True: "#3b7fb8", False: "#e6953a"}
_TARGET_MARK: dict[str, Any] = {"marker": "|", "ms": 15, "mew": 2, "color": "black"}


def draw_ratios(rows: Sequence[Ratio], file: Path) -> None:
    if not rows:
        print("No chart: none of these rows has a peer.", file=sys.stderr)
        return
    figure = Figure(figsize=(11, 1.6 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ends = [1.0]
    for place, row in enumerate(rows):
        low, median, high = quartiles(row.ratios(row.peers[0]))
        axes.barh(place, median - 1, left=1, height=0.62, color=_COLOURS[row.met])
        axes.plot([low, high], [place, place], color="#444", linewidth=0.8)
        axes.plot([row.target], [place], **_TARGET_MARK)
        label = f"{median:.1f}x  {row.peers[0]}"
        axes.text(max(high, row.target) * 1.06, place, label, va="center", fontsize=8.5)
        ends += [low, high, row.target]

    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlim(min(ends) * 0.9, max(ends) * 7)
    axes.set_yticks(range(len(rows)), [f"{row.work} ({row.store})" for row in rows], fontsize=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.axvline(1, color="#444", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.set_xlabel("times as fast (median and quartiles, log scale)")
    figure.suptitle("longrun against the fastest peer of each row")
    legend = [
        Patch(color=_COLOURS[True], label="target met"),
        Patch(color=_COLOURS[False], label="target missed"),
        Line2D([], [], linestyle="", label="target", **_TARGET_MARK),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, dpi=120)
