"""The results as Markdown and as JSON, with what they were measured on."""

import dataclasses
import json
import os
import platform
import re
import shlex
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.harness.postgres import find_pg_ctl
from benchmarks.harness.processes import find_program
from benchmarks.harness.results import Figure, Growth, Ratio, Result

_REQUIREMENTS = Path(__file__).parents[1] / "requirements.txt"
_SOFTWARE = "longrun redis hiredis psycopg asyncpg starlette fastapi flask uvicorn httpx2 mcp"


def describe_setting() -> dict[str, str]:
    installed = {it.name.lower().replace("_", "-"): it.version for it in distributions()}

    def versions(names: list[str]) -> list[str]:
        return [f"{name} {installed[name]}" for name in names if name in installed]

    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    software = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    with suppress(AssertionError):  # The rows that need the server say that it is missing.
        banner = subprocess.check_output([find_program("valkey-server", "redis-server"), "-v"])
        software.append(re.sub(r" server v=(\S+).*", r" \1", banner.decode().strip()))
    with suppress(AssertionError):
        banner = subprocess.check_output([find_pg_ctl(), "--version"])
        software.append(f"PostgreSQL {banner.decode().split()[2]}")
    return {
        "Command": f"`{shlex.join(['python', '-m', 'benchmarks', *sys.argv[1:]])}`",
        "Hardware": f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB",
        "Software": ", ".join(software + versions(_SOFTWARE.split())),
        "Peers": ", ".join(versions(re.findall(r"(\S+)==", _REQUIREMENTS.read_text()))),
    }


def as_markdown(group: str, results: Sequence[Result]) -> str:
    parts = [f"## {group.capitalize()}"]
    for kind in (Ratio, Growth, Figure):
        lines = [line for it in results if isinstance(it, kind) for line in it.lines()]
        if lines:
            table = [kind.COLUMNS, ["---"] * len(kind.COLUMNS), *lines]
            parts.append("\n".join(f"| {' | '.join(line)} |" for line in table))
    verdicts = [it.met for it in results if it.met is not None]
    return "\n\n".join([*parts, f"Targets met: {sum(verdicts)} of {len(verdicts)}.\n"])


def as_json(setting: dict[str, str], results: dict[str, list[Result]], failed: list[str]) -> str:
    rows = [
        {"group": group, "type": type(it).__name__, **dataclasses.asdict(it), "met": it.met}
        for group, found in results.items()
        for it in found
    ]
    return json.dumps({"setting": setting, "results": rows, "failed": failed}, indent=1) + "\n"
