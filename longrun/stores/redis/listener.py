"""The one subscription that wakes all of a process's waiters."""

import threading
import time
from collections.abc import Callable
from typing import Any

import redis

from longrun.core.errors import StoreUnavailable
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.timers import real_monotonic
from longrun.stores.redis.endpoint import Endpoint
from longrun.stores.redis.servers import Servers
from longrun.stores.watchers import Watchers

_LOOK_UP_EVERY = 0.25
_PING_AFTER = 1.0
_DEAD_AFTER = 3.0
_RETIRE_AFTER = 30.0
_RECONNECT_AFTER = 0.1


class Listener:
    """Its thread runs while anyone waits, and for a while after."""

    def __init__(self, endpoint: Endpoint, servers: Servers, channel: str) -> None:
        self.watchers = Watchers()
        self._endpoint = endpoint
        self._servers = servers
        self._channel = channel
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._is_running = False
        self._wanted_until = 0.0

    def watch(self, job_id: str, wake: Callable[[], object]) -> None:
        self.watchers.add(job_id, wake)
        with self._lock:
            self._wanted_until = real_monotonic() + _RETIRE_AFTER
            must_start, self._is_running = not self._is_running, True
        if must_start:
            try:
                threading.Thread(target=self._serve, name="longrun-redis", daemon=True).start()
            except RuntimeError:  # No thread can be had. That only delays the waiters.
                self._is_running = False

    def close(self) -> None:
        self._wanted_until = 0.0

    def _is_wanted(self) -> bool:
        return bool(self.watchers.by_job) or real_monotonic() < self._wanted_until

    def _serve(self) -> None:
        failures = 0
        while True:
            with self._lock:
                if not self._is_wanted():
                    self._is_running = False
                    return
            known = self._servers.known  # Every node of a cluster hears every message.
            try:
                connection = self._endpoint.connect(known[failures % len(known)], _DEAD_AFTER)
                try:
                    self._listen(connection)
                finally:
                    connection.disconnect()
            except (StoreUnavailable, redis.RedisError, OSError):
                failures += 1
                time.sleep(_RECONNECT_AFTER)

    def _listen(self, connection: Any) -> None:
        connection.send_command("SUBSCRIBE", self._channel)
        connection.read_response()
        self.watchers.wake_all()  # Whatever was said before now was missed.
        heard_at = real_monotonic()
        while self._is_wanted():
            if connection.can_read(_LOOK_UP_EVERY):
                message = connection.read_response()
            elif real_monotonic() - heard_at > _PING_AFTER:
                connection.send_command("PING")
                message = connection.read_response()  # Times out on a connection that is dead.
            else:
                continue
            heard_at = real_monotonic()
            if message[0] == b"message":
                self.watchers.wake(message[2].decode(errors="replace"))
