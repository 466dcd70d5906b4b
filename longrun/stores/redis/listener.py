"""The one subscription that wakes all of a process's waiters."""

import re
import time
from contextlib import closing, suppress

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import DeadlinePassed
from longrun.runtime.chore import Chore
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import REAL_TIMERS, real_monotonic
from longrun.stores.protocol import Wake
from longrun.stores.redis.connection import FAILURES, Connection
from longrun.stores.redis.servers import Servers
from longrun.stores.watchers import Watchers

_LOOK_EVERY = 0.25
_PING_AFTER = 1.0
_RETIRE_AFTER = 30.0
_IS_SHUT_OUT = re.compile("NOPERM|unknown command|max number of clients").search


class Listener(Watchers):
    """It has a thread while anyone waits, and for a while after. Shut out, it has them look."""

    def __init__(self, servers: Servers) -> None:
        super().__init__()
        self._servers = servers
        self._chore = Chore(REAL_TIMERS, 0.0, self._serve)
        self._wanted_until = self._shut_out_until = 0.0

    def watch(self, job_id: str, wake: Wake) -> None:
        super().watch(job_id, wake)
        self._wanted_until = real_monotonic() + _RETIRE_AFTER
        with suppress(RuntimeError):  # To have no thread only delays the waiters.
            self._chore.schedule()

    def close(self) -> None:
        self._wanted_until = 0.0

    def _is_wanted(self) -> bool:
        return bool(self.by_job) or real_monotonic() < self._wanted_until

    def _serve(self) -> bool:
        if self._is_wanted() and real_monotonic() >= self._shut_out_until:
            try:
                node = run_blocking(self._servers.any_node(THREADS))
                with closing(self._servers.connect(node)) as connection:
                    run_blocking(self._listen(connection))
            except (*FAILURES, StoreUnavailable) as error:
                if _IS_SHUT_OUT(str(error)):
                    self._shut_out_until = real_monotonic() + _RETIRE_AFTER
        time.sleep(_LOOK_EVERY)
        if real_monotonic() < self._shut_out_until:  # In an outage, a look would only fail them.
            self.wake_all()
        return self._is_wanted()

    async def _listen(self, connection: Connection) -> None:
        await connection.open(THREADS)
        await connection.demand(THREADS, [("SUBSCRIBE", f"{self._servers.root}news")])
        self.wake_all()  # Whatever was said before now was missed.
        while self._is_wanted():
            try:
                message = await connection.receive(THREADS, _PING_AFTER)
            except DeadlinePassed:
                [message] = await connection.demand(THREADS, [("PING",)])
            if message[0] == b"message":
                self.wake(message[2].decode(errors="replace"))
