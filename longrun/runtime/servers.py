"""What servers say of themselves, outside ASGI and WSGI. Each answer has a safe default."""

import os
import sys
from typing import Any

from longrun.runtime.stop_signal import servers_handler

_SET_BY_RELOADERS = ("RUN_MAIN", "WERKZEUG_RUN_MAIN")  # Django's and Flask's.


def is_under_gunicorn() -> bool:
    return os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn/")


def is_worker() -> bool:
    """Whether a master process started this one, and may have started more."""
    multiprocessing = sys.modules.get("multiprocessing")
    return is_under_gunicorn() or bool(multiprocessing and multiprocessing.parent_process())


def is_being_spawned() -> bool:
    """Whether `multiprocessing` is importing modules for a child that has yet to run its target."""
    module = sys.modules.get("multiprocessing")
    return bool(
        module and module.current_process().name != "MainProcess" and not module.parent_process()
    )


def reloads_on_changes() -> bool:
    by_reloader = any(os.environ.get(name) == "true" for name in _SET_BY_RELOADERS)
    return by_reloader or _setting("reload") is True


def patience_with_open_requests() -> float | None:
    """How long after its stop signal the server cuts them off."""
    seconds = _setting("timeout_graceful_shutdown") or _setting("graceful_timeout")
    return seconds if isinstance(seconds, int | float) else None


def _setting(name: str) -> Any:
    """The handler is a method of uvicorn's `Server` or of gunicorn's worker."""
    server = getattr(servers_handler(), "__self__", None)
    return getattr(getattr(server, "config", None) or getattr(server, "cfg", None), name, None)
