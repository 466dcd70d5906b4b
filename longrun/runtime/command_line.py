"""What the command line says of a server that does not tell its app how many workers it has."""

import os
import re
import sys
from pathlib import PurePath

NEEDS_SHARED_STORE = (
    "store='memory://' serves one process, and this server runs several, so a key "
    "could run twice: use store='sqlite:///longrun.db' or Redis, or one worker"
)
_SERVERS = frozenset({"fastapi", "granian", "gunicorn", "hypercorn", "uvicorn"})
_READ_WEB_CONCURRENCY = frozenset({"fastapi", "gunicorn", "uvicorn"})


def asks_for_several_workers() -> bool:
    """False where it cannot tell, as when the number is in a configuration file."""
    program, *arguments = sys.argv or [""]
    path = PurePath(program)
    server = path.parent.name if path.stem == "__main__" else path.stem
    if server not in _SERVERS or "--reload" in arguments:
        return False
    counts = re.findall(r"(?:^| )(?:--workers|-w)[ =]?(\d+)", " ".join(arguments))
    if not counts and server in _READ_WEB_CONCURRENCY:
        counts = re.findall(r"\d+", os.environ.get("WEB_CONCURRENCY", ""))
    return bool(counts) and int(counts[-1]) > 1
