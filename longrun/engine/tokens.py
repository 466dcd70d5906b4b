"""Takes tokens from the store's buckets, or from this process's while the store is away."""

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.core.token_bucket import Decision, Rate
from longrun.engine.backlog import Backlog
from longrun.runtime.base import Runtime
from longrun.runtime.clock import Clock
from longrun.stores.memory import Buckets, MemorySession
from longrun.stores.protocol import Session


class Tokens:
    def __init__(self, session: Session, clock: Clock, backlog: Backlog) -> None:
        self._session = session
        self._backlog = backlog
        self._fallback = Buckets(clock)
        # In memory there is nothing to wait for, and a coroutine would double the cost.
        self.take_now = session.buckets.take if type(session) is MemorySession else None

    async def take(
        self,
        runtime: Runtime,
        limit: str,
        subject: str,
        rate: Rate,
        cost: int,
        strict: bool = False,
    ) -> Decision:
        """With `strict`, a fault that only a person can mend is raised rather than logged."""
        try:
            return await self._session.take(runtime, limit, subject, rate, cost)
        except StoreUnavailable as error:
            if strict and isinstance(error, StoreMisconfigured):
                raise
            self._backlog.report(error)
            return self._fallback.take(limit, subject, rate, cost)
