"""What a run found. It holds no job id and no real time, so a seed gives the same one again."""

from collections import Counter

import msgspec


class Sample(msgspec.Struct, frozen=True):
    """The span of time since the sample before."""

    at: float
    answers: dict[int, int]  # By status code, with 0 for none.
    running: int  # The most jobs at once.
    kept_bytes: int  # The bodies of the answers kept at its end.


class Calls(msgspec.Struct, gc=False):
    """How the calls of one `Traffic` ended for their clients."""

    name: str
    made: int = 0
    succeeded: int = 0  # The handler's answer, below 400.
    failed: int = 0  # Any other end of the work.
    refused: int = 0  # Still 429 or 503 after the last retry.
    abandoned: int = 0  # The client never learned the outcome.
    slowest: float = 0.0  # The seconds from first request to answer, of those that succeeded.


class Report(msgspec.Struct, frozen=True):
    scenario: str
    seed: int
    seconds: float
    requests: int
    answers: dict[str, int]  # By status code and outcome, such as "410 job_result_expired".
    jobs_started: int
    jobs_resumed: int  # Each later attempt counts.
    most_running: int
    most_kept_bytes: int
    evicted: int
    traffic: list[Calls]
    checks: dict[str, int]  # How often each invariant was checked.
    faults: list[tuple[float, str]]
    timeline: list[Sample]

    def count(self, what: int | str) -> int:
        """The answers with a status code, such as 429, or an outcome, such as "replayed"."""
        return sum(
            count
            for name, count in self.answers.items()
            if str(what) in (name, *name.split(" ", 1))
        )

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def __str__(self) -> str:
        answers = [
            [name, f"{count:,}", f"{count / self.requests:.1%}"]
            for name, count in self.answers.items()
        ]
        counts = ("made", "succeeded", "failed", "refused", "abandoned")
        calls = [
            [it.name, *(f"{getattr(it, name):,}" for name in counts), f"{it.slowest:,.1f} s"]
            for it in self.traffic
        ]
        scale, unit = byte_unit(self.most_kept_bytes)
        struck = Counter(name for _, name in self.faults)
        resumed = f", {self.jobs_resumed:,} resumed" if self.jobs_resumed else ""
        facts = [
            f"jobs: {self.jobs_started:,} started{resumed}, at most {self.most_running:,} at once",
            f"kept: at most {self.most_kept_bytes / scale:.1f} {unit}, "
            f"{self.evicted:,} answers evicted",
            f"faults: {', '.join(f'{count} x {name}' for name, count in struck.items()) or 'none'}",
            f"invariants: all held, in {sum(self.checks.values()):,} checks",
        ]
        scale, unit = time_unit(self.seconds)
        span = f"{self.seconds / scale:.4g} {unit}"
        return "\n\n".join(
            [
                f"{self.scenario}, seed {self.seed}: {self.requests:,} requests in {span}",
                _table(["answer", "requests", "share"], answers),
                _table(["calls", *counts, "slowest"], calls),
                "\n".join(facts),
            ]
        )


def byte_unit(size: int) -> tuple[int, str]:
    """The unit in which `size` reads best."""
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return 1024**power, ("bytes", "KiB", "MiB", "GiB", "TiB")[power]


def time_unit(seconds: float) -> tuple[int, str]:
    if seconds >= 2 * 3600:
        return 3600, "hours"
    return (60, "minutes") if seconds >= 2 * 60 else (1, "seconds")


def _table(heads: list[str], rows: list[list[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(heads, *rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)])
        for name, *cells in (heads, *rows)
    )
