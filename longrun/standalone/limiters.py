"""`Limiter` and `AsyncLimiter`: rate limits for code that has no HTTP request."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Self, TypeVar

from longrun.core import checks
from longrun.core.caller import Caller, identifier
from longrun.core.checks import Duration
from longrun.core.errors import ConfigError
from longrun.core.policy import Limit
from longrun.core.token_bucket import Charge, Decision
from longrun.engine.outages import OutageLog
from longrun.engine.settings import Settings
from longrun.engine.tokens import take_through_outages
from longrun.runtime.base import Coro, Runtime
from longrun.runtime.clock import Clock
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.memory import Buckets
from longrun.stores.protocol import Store
from longrun.stores.urls import open_store

Subject = str | int
Asked = TypeVar("Asked", Decision, Coro[Decision])


class LimitService(ABC, Generic[Asked]):
    def __init__(
        self, store: str | Store, *, namespace: str = "longrun", clock: Clock | None = None
    ) -> None:
        terms = Settings(namespace=namespace, clock=clock).terms
        self._clock = terms.clock
        self._session = open_store(store).open(terms)
        outages = OutageLog(terms.clock.real, None)
        buckets = self._session.buckets
        self._take = take_through_outages(buckets, terms.clock, outages, strict=True)
        # A coroutine would cost as much as the whole decision does in memory.
        self._draw = buckets.draw if isinstance(buckets, Buckets) else None

    def hit(self, limit: Limit, subject: Subject, cost: int | None = None) -> Decision | Asked:
        """Take tokens from the subject's bucket if it has them, and never wait for more."""
        if not isinstance(limit, Limit):
            raise ConfigError(f"limit must be a Limit, such as Limit('5/minute'), not {limit!r}")
        if subject.__class__ is not str or not subject or not subject.isascii():
            subject = identifier("the subject of a limit", subject)
        if cost is not None or not (charges := limit.fixed_charges):
            charges = limit.charges(None if limit.fixed_rate else Caller(subject), cost)
            if not charges:
                return Decision(True, 0, 0, 0.0, self._clock.now())
        if (draw := self._draw) is None:
            return self._ask(subject, charges)
        for name, rate, tokens in charges:
            decision = draw(name, subject, rate, tokens)
            if not decision.allowed:
                break
        return decision

    @abstractmethod
    def _ask(self, subject: str, charges: Sequence[Charge]) -> Asked: ...

    async def _decide(self, runtime: Runtime, subject: str, charges: Sequence[Charge]) -> Decision:
        draws = []
        for name, rate, cost in charges:
            draws.append((name, subject, rate, cost))
        return (await self._take(runtime, draws))[-1]

    async def _acquire(
        self,
        runtime: Runtime,
        limit: Limit,
        subject: Subject,
        cost: int | None,
        timeout: Duration | None,
    ) -> Decision:
        waits = self._clock.waits
        patience = (
            math.inf if timeout is None else checks.seconds("timeout", timeout, may_be_zero=True)
        )
        deadline = waits.now() + patience
        while True:
            asked_at = waits.now()
            found = self.hit(limit, subject, cost)
            decision = found if isinstance(found, Decision) else await found
            if decision.allowed or not decision.limit or asked_at + decision.retry_after > deadline:
                return decision
            await runtime.wait((), (waits, asked_at + decision.retry_after))


class Limiter(LimitService[Decision]):
    """Applies a `Limit` to any subject. Its `per`, `on` and `exempt` only name the bucket."""

    def acquire(
        self,
        limit: Limit,
        subject: Subject,
        cost: int | None = None,
        *,
        timeout: Duration | None = None,
    ) -> Decision:
        """Wait for tokens and take them. If `timeout` is too short for that, return a refusal."""
        return run_blocking(self._acquire(THREADS, limit, subject, cost, timeout))

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, subject: str, charges: Sequence[Charge]) -> Decision:
        return run_blocking(self._decide(THREADS, subject, charges))


class AsyncLimiter(LimitService[Coro[Decision]]):
    """`Limiter` for asyncio and trio."""

    async def hit(self, limit: Limit, subject: Subject, cost: int | None = None) -> Decision:
        """See `Limiter.hit`."""
        found = super().hit(limit, subject, cost)
        return found if isinstance(found, Decision) else await found

    async def acquire(
        self,
        limit: Limit,
        subject: Subject,
        cost: int | None = None,
        *,
        timeout: Duration | None = None,
    ) -> Decision:
        """See `Limiter.acquire`."""
        return await self._acquire(current_runtime(), limit, subject, cost, timeout)

    async def aclose(self) -> None:
        await current_runtime().call(self._session.close)

    close = aclose

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _ask(self, subject: str, charges: Sequence[Charge]) -> Coro[Decision]:
        return self._decide(current_runtime(), subject, charges)
