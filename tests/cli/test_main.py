import sys
from importlib.metadata import version

import pytest

from longrun import MissingExtra
from tests.cli.conftest import one_line


def test_version(longrun):
    assert longrun("--version").out.decode() == f"longrun {version('longrun')}\n"


@pytest.mark.parametrize(
    "missing, command, extra",
    [
        ("typer", "--help", "cli"),
        ("httpx2", "call", "cli"),
        ("uvicorn", "demo", "demo"),
        ("starlette", "dashboard", "dashboard"),
    ],
)
def test_a_missing_extra_gets_one_line(longrun, monkeypatch, missing, command, extra):
    monkeypatch.setitem(sys.modules, missing, None)
    assert f'pip install ".[{extra}]"' in one_line(longrun(command))


def test_the_client_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx2", None)
    monkeypatch.delitem(sys.modules, "longrun.client", raising=False)
    with pytest.raises(MissingExtra, match="'client' extra"):
        __import__("longrun.client")
