"""The results as Markdown and as JSON, with what they were measured on."""

import dataclasses
import json
import os
import platform
import re
import sqlite3
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.harness.bench import redis_program
from benchmarks.harness.checks import BenchmarkFailed
from benchmarks.harness.environment import REQUIREMENTS
from benchmarks.harness.results import Figure, Growth, Ratio, Result

_ALSO_MEASURED = ("redis", "hiredis", "starlette", "fastapi", "flask", "uvicorn", "httpx2", "mcp")


def describe_setting() -> dict[str, str]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    memory = psutil.virtual_memory().total / (1 << 30)
    software = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    with suppress(BenchmarkFailed):  # The rows that need the server say that it is missing.
        banner = subprocess.check_output([redis_program(), "--version"], text=True)
        software.append(re.sub(r" server v=(\S+).*", r" \1", banner.strip()))
    peers = re.findall(r"^(\S+)==", REQUIREMENTS.read_text(), re.MULTILINE)
    return {
        "Hardware": f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB",
        "Software": ", ".join([*software, _versions(["longrun", *_ALSO_MEASURED])]),
        "Peers": _versions(peers),
    }


def _versions(packages: Iterable[str]) -> str:
    return ", ".join(f"{name} {version(name)}" for name in packages)


def as_markdown(group: str, results: Sequence[Result]) -> str:
    parts = [f"## {group.capitalize()}"]
    for kind in (Ratio, Growth, Figure):
        lines = [line for it in results if isinstance(it, kind) for line in it.lines()]
        if lines:
            table = [kind.COLUMNS, ["---"] * len(kind.COLUMNS), *lines]
            parts.append("\n".join(f"| {' | '.join(line)} |" for line in table))
    return "\n\n".join(parts) + "\n"


def as_json(setting: dict[str, str], results: dict[str, list[Result]], failed: list[str]) -> str:
    rows = [
        {"group": group, "type": type(it).__name__, **dataclasses.asdict(it), "met": it.met}
        for group, found in results.items()
        for it in found
    ]
    return json.dumps({"setting": setting, "results": rows, "failed": failed}, indent=1) + "\n"
