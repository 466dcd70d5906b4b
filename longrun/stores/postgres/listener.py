"""The one connection that wakes all of a process's waiters."""

import logging
import threading
import time
from collections.abc import Callable

import psycopg
from msgspec import json

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import real_monotonic
from longrun.stores.postgres.connection import Connection
from longrun.stores.postgres.errors import ServerError
from longrun.stores.postgres.wire import Step, pack, unpack
from longrun.stores.protocol import Wake
from longrun.stores.watchers import Watchers

_TICK = 0.1
_POLL_EVERY = 1.0  # Where notifications come. It also finds a connection that has died.
_DEAD_AFTER = 3.0
_RETIRE_AFTER = 30.0
_RECONNECT_AFTER = 0.25
_REST_FOR = 2.0  # After what will likely happen again.

logger = logging.getLogger("longrun")


class Listener:
    """Its thread runs while anyone waits, and for a while after. Jobs go by their `ref`.

    Behind a pooler, LISTEN would hear nothing, so there it polls at every tick.
    """

    def __init__(self, open_connection: Callable[[], Connection]) -> None:
        self.watchers = Watchers()
        self._open_connection = open_connection
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._is_running = False
        self._wanted_until = 0.0

    def watch(self, ref: str, wake: Wake) -> None:
        self.watchers.watch(ref, wake)
        with self._lock:
            self._wanted_until = real_monotonic() + _RETIRE_AFTER
            must_start, self._is_running = not self._is_running, True
        if must_start:
            try:
                threading.Thread(target=self._serve, name="longrun-postgres", daemon=True).start()
            except RuntimeError:  # No thread can be had. That only delays the waiters.
                self._is_running = False

    def close(self) -> None:
        self._wanted_until = 0.0

    def _is_wanted(self) -> bool:
        return bool(self.watchers.by_job) or real_monotonic() < self._wanted_until

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._is_wanted():
                    self._is_running = False
                    return
            try:
                connection = self._open_connection()
                try:
                    self._listen(connection)
                finally:
                    connection.close()
            except StoreMisconfigured:  # The steps report it.
                time.sleep(_REST_FOR)
            except (StoreUnavailable, psycopg.Error, ServerError):
                time.sleep(_RECONNECT_AFTER)
            except Exception:
                logger.exception("waking PostgreSQL's waiters failed, and will be tried again")
                time.sleep(_REST_FOR)

    def _listen(self, connection: Connection) -> None:
        if not connection.is_pooled:
            connection.execute("LISTEN longrun")
        seen: dict[str, int] = {}
        poll_at = 0.0  # At once, for whatever was said before now.
        while self._is_wanted():
            if self.watchers.by_job and real_monotonic() >= poll_at:
                seen = self._poll(connection, seen)
                poll_at = 0.0 if connection.is_pooled else real_monotonic() + _POLL_EVERY
            if not (refs := connection.notifications()):
                run_blocking(THREADS.ready(connection, _TICK))
            for ref in refs:
                self.watchers.wake(ref)

    def _poll(self, connection: Connection, seen: dict[str, int]) -> dict[str, int]:
        refs = list(self.watchers.by_job)
        connection.send(pack(b"", None, None, [Step("poll", (refs,))]))
        [reply] = unpack(connection.wait(_DEAD_AFTER))
        running = json.decode(reply.value, type=dict[str, int])
        for ref in refs:
            if running.get(ref) != seen.get(ref, 0):
                self.watchers.wake(ref)
        return running
