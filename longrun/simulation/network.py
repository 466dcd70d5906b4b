"""What lies between the workers and the real store. It can be cut, and it is listened on."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from msgspec.structs import replace

from longrun import ConfigError, StoreUnavailable
from longrun.simulation.invariants import Invariants
from longrun.simulation.ledger import Ledger
from longrun.stores import Decision, Rate, Record, Runtime, Session, Store, Terms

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
        world.finish(self.session.check(world.blocking))
        if world.finish(self.session.accounts(world.blocking)):
            raise ConfigError("the store has jobs of an earlier simulation: give it an empty one")

    def announce(self, job_id: str) -> None:
        for wake in tuple(self.watchers.get(job_id, ())):
            wake()


class Link:
    """A worker's store, and its session. The steps that are not written out pass through."""

    def __init__(self, store: SharedStore, worker: int) -> None:
        self._store = store
        self._worker = worker
        self._ledger = store.ledger
        self._blocking = store.ledger.world.blocking
        self.is_dead = False

    def open(self, terms: Terms) -> Session:
        if not self._store.is_open:
            self._store.open(terms)
        return cast(Session, self)

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        step = getattr(self._store.session, name)

        def pass_on(runtime: Runtime, *args: object, **kwargs: object) -> Any:
            return step(self._connect(), *args, **kwargs)

        setattr(self, name, pass_on)
        return pass_on

    async def finish(self, runtime: Runtime, job: Record, frees_key: bool) -> int | None:
        store = self._store
        evicted = await store.session.finish(self._connect(), job, frees_key)
        work = self._ledger.jobs[job.id]
        self._ledger.note_end(work)
        if evicted is not None:
            if job.answer is None:
                work.status, work.body = 0, b""
            store.invariants.kept.on_stored(work, evicted)
        if job.id in store.watchers:
            store.announce(job.id)
        return evicted

    async def take(
        self, runtime: Runtime, limit: str, subject: str, rate: Rate, cost: int
    ) -> Decision:
        buckets = self._store.invariants.buckets
        buckets.asked += 1
        decision = await self._store.session.take(self._connect(), limit, subject, rate, cost)
        buckets.on_take(limit, subject, rate, cost, decision)
        return decision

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
