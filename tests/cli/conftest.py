import sys
from types import SimpleNamespace

import pytest

from longrun.cli import main
from longrun.demo.app import create_app
from longrun.demo.server import Server

LONGRUN = [sys.executable, "-m", "longrun"]


@pytest.fixture
def longrun(monkeypatch, capsysbinary):
    """Runs the command in this process."""
    monkeypatch.delenv("LONGRUN_TOKEN", raising=False)
    monkeypatch.delenv("LONGRUN_STORE", raising=False)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["longrun", *map(str, args)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsysbinary.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err.decode())

    return run


@pytest.fixture
def demo_url(tmp_path):
    with Server(create_app("memory://", tmp_path / "ledger.db")).in_background() as url:
        yield url


def one_line(result):
    """What a failed command said."""
    assert result.status != 0
    (line,) = result.err.splitlines()
    return line
