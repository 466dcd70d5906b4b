"""What lies between the workers and the real store. It can be cut, and it is listened on."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from msgspec.structs import replace

from longrun import ConfigError, StoreUnavailable
from longrun.simulation.invariants import Invariants
from longrun.simulation.ledger import Ledger
from longrun.stores import (
    Claim,
    Decision,
    Draw,
    JobSteps,
    Outcome,
    Runtime,
    Session,
    SlotSteps,
    Store,
    Terms,
    Verdict,
)

Wake = Callable[[], object]


class Unreachable(StoreUnavailable):
    may_have_landed = False


class SharedStore:
    """One session for all workers.

    News of a job travels here too, since a real store brings it on a thread, in real time.
    """

    session: Session

    def __init__(self, real: Store, ledger: Ledger, invariants: Invariants) -> None:
        self.real = real
        self.ledger = ledger
        self.invariants = invariants
        self.watchers: dict[str, list[Wake]] = {}
        self.is_open = False

    def open(self, terms: Terms) -> None:
        world, kept = self.ledger.world, self.invariants.kept
        own_terms = replace(terms, namespace="simulation", clock=world.outside.clock)
        self.session = kept.session = self.real.open(own_terms)
        self.ledger.lease, kept.allowance, self.is_open = terms.lease, terms.allowance, True
        world.finish(self.session.jobs.check(world.blocking))
        if world.finish(self.session.jobs.accounts(world.blocking)):
            raise ConfigError("the store has jobs of an earlier simulation: give it an empty one")

    def announce(self, job_id: str) -> None:
        for wake in tuple(self.watchers.get(job_id, ())):
            wake()


class _Steps:
    """One part of the real session, as a worker reaches it."""

    def __init__(self, real: object, connect: Callable[[], Runtime]) -> None:
        self._real = real
        self._connect = connect

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        step = getattr(self._real, name)

        def pass_on(runtime: Runtime, *args: object, **kwargs: object) -> Any:
            return step(self._connect(), *args, **kwargs)

        setattr(self, name, pass_on)
        return pass_on


class Link:
    """A worker's store. The steps that are not written out here pass through."""

    def __init__(self, store: SharedStore, worker: int) -> None:
        self._store = store
        self._worker = worker
        self._ledger = store.ledger
        self._blocking = store.ledger.world.blocking
        self.is_dead = False

    def open(self, terms: Terms) -> Session:
        if not self._store.is_open:
            self._store.open(terms)
        real = self._store.session
        jobs, slots = _Steps(real.jobs, self._connect), _Steps(real.slots, self._connect)
        vars(jobs)["finish"] = self.finish
        return Session(cast(JobSteps, jobs), self, self, cast(SlotSteps, slots), lambda: None)

    async def finish(
        self, runtime: Runtime, claim: Claim, attempt: int, outcome: Outcome
    ) -> int | Verdict:
        store = self._store
        evicted = await store.session.jobs.finish(self._connect(), claim, attempt, outcome)
        work = self._ledger.jobs[claim.id]
        self._ledger.note_end(work)
        if isinstance(evicted, int):
            if outcome.answer is None:
                work.status, work.body = 0, b""
            store.invariants.kept.on_stored(work, evicted)
        if claim.id in store.watchers:
            store.announce(claim.id)
        return evicted

    async def take(self, runtime: Runtime, draws: Sequence[Draw]) -> list[Decision]:
        buckets = self._store.invariants.buckets
        buckets.asked += len(draws)
        decisions = await self._store.session.buckets.take(self._connect(), draws)
        for draw, decision in zip(draws, decisions, strict=False):
            buckets.on_take(*draw, decision)
        return decisions

    def watch(self, job_id: str, wake: Wake) -> None:
        self._store.watchers.setdefault(job_id, []).append(wake)

    def unwatch(self, job_id: str, wake: Wake) -> None:
        wakes = self._store.watchers[job_id]
        wakes.remove(wake)
        if not wakes:
            del self._store.watchers[job_id]

    def _connect(self) -> Runtime:
        if self.is_dead or self._ledger.outages[self._worker]:
            raise Unreachable("a simulated outage")
        return self._blocking
