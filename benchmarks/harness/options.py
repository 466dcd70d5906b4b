"""The command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path

GROUPS = ("peers", "sockets", "reach", "breadth", "soak")


@dataclass(frozen=True)
class Options:
    groups: list[str]
    words: list[str]
    quick: bool
    list_only: bool
    loop: float | None
    profile: bool
    json: Path | None
    chart: Path | None

    def selects(self, name: str) -> bool:
        name = name.lower()
        return not self.words or any(
            all(word in name for word in words.lower().split()) for words in self.words
        )


def parse_options() -> Options:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="Measure longrun beside its peers and against its targets.",
    )
    add = parser.add_argument
    add("groups", nargs="*", type=_group, metavar="GROUP", help=f"{', '.join(GROUPS)}; default all")
    add(
        "-k",
        dest="words",
        action="append",
        default=[],
        help="only the rows whose name has all these words; repeat it to select more",
    )
    add("--list", dest="list_only", action="store_true", help="name the rows and run nothing")
    add("--quick", action="store_true", help="short runs on small inputs, for a rough look")
    add(
        "--loop",
        type=float,
        metavar="SECONDS",
        help="run only longrun's side of each row, in this process, for an outside profiler",
    )
    add("--profile", action="store_true", help="as --loop (3 s by default), under cProfile")
    add("--json", type=_output, metavar="FILE", help="also write every sample as JSON")
    add("--chart", type=_output, metavar="FILE", help="draw the ratios, as .png or .svg")
    given = parser.parse_args()
    given.groups = list(dict.fromkeys(given.groups or GROUPS))
    if given.profile and given.loop is None:
        given.loop = 3.0
    if given.chart and given.chart.suffix.lower() not in (".png", ".svg"):
        parser.error("--chart takes a file name that ends in .png or .svg")
    return Options(**vars(given))


def _group(text: str) -> str:
    if text.lower() not in GROUPS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(GROUPS)}")
    return text.lower()


def _output(text: str) -> Path:
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {Path(text).parent}")
    return Path(text)
