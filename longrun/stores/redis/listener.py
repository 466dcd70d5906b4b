"""The one subscription that wakes all of a process's waiters."""

import threading
import time
from contextlib import closing, suppress
from itertools import count

from hiredis import HiredisError

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import DeadlinePassed
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import real_monotonic
from longrun.stores.protocol import Wake
from longrun.stores.redis.connection import FAILURES, Connection, pack_command
from longrun.stores.redis.servers import Servers
from longrun.stores.watchers import Watchers

_LOOK_EVERY = 0.25
_PING_AFTER = 1.0
_RETIRE_AFTER = 30.0


class Listener(Watchers):
    """Its thread runs while anyone waits, and for a while after."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        super().__init__()

    def reset(self) -> None:
        super().reset()
        self._is_running, self._wanted_until = False, 0.0

    def watch(self, job_id: str, wake: Wake) -> None:
        super().watch(job_id, wake)
        with self._lock, suppress(RuntimeError):  # To have no thread only delays the waiters.
            self._wanted_until = real_monotonic() + _RETIRE_AFTER
            if not self._is_running:
                threading.Thread(target=self._serve, name="longrun-redis", daemon=True).start()
                self._is_running = True

    def close(self) -> None:
        self._wanted_until = 0.0

    def _is_wanted(self) -> bool:
        return bool(self.by_job) or real_monotonic() < self._wanted_until

    def _serve(self) -> None:
        """While it cannot listen, it has the waiters look, and tries again ever more rarely."""
        self._pause, retry_at = 0.0, 0.0
        for turn in count():
            with self._lock:
                if not self._is_wanted():
                    self._is_running = False
                    return
            if real_monotonic() >= retry_at:
                nodes = self._servers.known  # Every node of a cluster hears every message.
                connection = self._servers.connect(nodes[turn % len(nodes)])
                with closing(connection), suppress(*FAILURES, StoreUnavailable):
                    run_blocking(self._listen(connection))
                retry_at = real_monotonic() + self._pause
                self._pause = min(2 * self._pause + _LOOK_EVERY, _RETIRE_AFTER)
            time.sleep(_LOOK_EVERY)
            self.wake_all()

    async def _listen(self, connection: Connection) -> None:
        await connection.open(THREADS)
        await connection.send(THREADS, pack_command(("SUBSCRIBE", f"{self._servers.root}news")))
        while self._is_wanted():
            try:
                message = await connection.receive(THREADS, _PING_AFTER)
            except DeadlinePassed:
                await connection.send(THREADS, pack_command(("PING",)))
                message = await connection.receive(THREADS, 2 * _PING_AFTER)
            if isinstance(message, HiredisError):
                raise message
            if message[0] == b"message":
                self.wake(message[2].decode(errors="replace"))
            elif message[0] == b"subscribe":
                self._pause = 0.0
                self.wake_all()  # Whatever was said before now was missed.
