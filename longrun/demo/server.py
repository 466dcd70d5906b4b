"""Runs the demo on uvicorn, on loopback only."""

import os
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from longrun import ConfigError, Jobs, Kind
from longrun.stores import MemoryStore, Store, open_store

_LEDGER = Kind("ledger", keep=timedelta(days=3650))


class Server(uvicorn.Server):
    """Takes its port at construction, so callers can connect before it runs. 0 is any port."""

    def __init__(self, app: ASGIApp, port: int = 0, log_level: str = "warning") -> None:
        # By default uvicorn believes X-Forwarded-For from loopback, and here that is everyone.
        config = uvicorn.Config(
            app, log_level=log_level, proxy_headers=False, timeout_graceful_shutdown=2
        )
        super().__init__(config)
        try:
            self._listener = socket.create_server(("127.0.0.1", port), backlog=config.backlog)
        except OSError as error:
            why = os.strerror(error.errno or 0)
            raise ConfigError(f"cannot listen on port {port} ({why}): choose another") from None
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def run_until_stopped(self) -> None:
        with self._listener:
            self.run([self._listener])

    @contextmanager
    def in_background(self) -> Iterator[str]:
        thread = threading.Thread(target=self.run_until_stopped, daemon=True)
        thread.start()
        try:
            yield self.url
        finally:
            self.should_exit = True
            thread.join()


@contextmanager
def storage(url: str | None) -> Iterator[tuple[Store, Path]]:
    """The job store, and a file for the ledger that lasts just as long."""
    with tempfile.TemporaryDirectory(prefix="longrun-demo-") as folder:
        store = open_store(f"sqlite:///{folder}/jobs.db" if url is None else url)
        if url is None or isinstance(store, MemoryStore):
            yield store, Path(folder, "ledger.db")
        else:
            yield store, _lasting_ledger(store)


def _lasting_ledger(store: Store) -> Path:
    # A replayed export must match a charge, so the store itself remembers which ledger is its own:
    # a keyed job has one id after every restart, and a new one once the store is emptied.
    with closing(Jobs(store, namespace="longrun-demo")) as jobs:
        name = jobs.run(_LEDGER, dict, key="which-ledger").id
    file: Path | None = getattr(store, "path", None)
    return Path(file.parent if file else tempfile.gettempdir(), f"longrun-demo-{name}.db")
