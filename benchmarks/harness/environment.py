"""The virtual environment that holds the peers, apart from any other."""

import os
import subprocess
import sys
import venv
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
ENVIRONMENT = PROJECT / ".venv-benchmarks"

_PYTHON = ENVIRONMENT / "bin" / "python"
REQUIREMENTS = PROJECT / "benchmarks" / "requirements.txt"
_INSTALLED = ENVIRONMENT / "installed-from.txt"


def enter() -> None:
    """Bring the environment up to date, and restart this command in it unless it is there."""
    wanted = REQUIREMENTS.read_text() + (PROJECT / "pyproject.toml").read_text()
    if not _INSTALLED.exists() or _INSTALLED.read_text() != wanted:
        _install()
        _INSTALLED.write_text(wanted)
    if Path(sys.prefix).resolve() != ENVIRONMENT.resolve():
        os.execv(_PYTHON, [str(_PYTHON), "-m", "benchmarks", *sys.argv[1:]])


def _install() -> None:
    print(f"Installing longrun and its peers in {ENVIRONMENT.name}", file=sys.stderr)
    if not _PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
    pip = [str(_PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    packages = ["--editable", f"{PROJECT}[demo,plot,redis]", "--requirement", str(REQUIREMENTS)]
    if subprocess.run([*pip, *packages], stdout=sys.stderr).returncode:
        sys.exit("pip could not install the peers: see its message above.")
