"""What lies between the workers and the real store. It can be cut, and it is listened on."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from msgspec.structs import replace

from longrun import ConfigError, StoreUnavailable
from longrun.simulation.invariants import Invariants
from longrun.simulation.ledger import Ledger, Work
from longrun.stores import (
    Blob,
    Claim,
    Decision,
    Draw,
    JobSteps,
    Outcome,
    Renewal,
    Runtime,
    Session,
    SlotSteps,
    Snapshot,
    State,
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

    def __init__(
        self, real: Store, ledger: Ledger, invariants: Invariants, on_left: Callable[[Work], object]
    ) -> None:
        self.on_left = on_left
        self.real = real
        self.ledger = ledger
        self.invariants = invariants
        self.watchers: dict[str, list[Wake]] = {}
        self.is_open = False
        self.on_calm: Callable[[], None] = lambda: None
        self.resume_within: dict[str, float] = {}  # By kind, as its claims say.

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
        for step in (self.claim, self.renew, self.append, self.lapsed, self.take_over, self.finish):
            vars(jobs)[step.__name__] = step
        return Session(cast(JobSteps, jobs), self, self, cast(SlotSteps, slots), lambda: None)

    def claim(self, runtime: Runtime, claim: Claim, *terms: Any) -> Awaitable[object]:
        self._store.resume_within[claim.kind] = claim.resume_within
        return self._store.session.jobs.claim(self._connect(), claim, *terms)

    async def renew(
        self, runtime: Runtime, renewals: Sequence[Renewal], lease: float
    ) -> list[Verdict]:
        verdicts = await self._store.session.jobs.renew(self._connect(), renewals, lease)
        if not lease:
            for renewal, verdict in zip(renewals, verdicts, strict=True):
                job = self._ledger.jobs.get(renewal.claim.id)
                if job and job.stored_at == math.inf and verdict is Verdict.GO_ON:
                    self._ledger.note_hand_over(job)
                    self._store.on_left(job)
        return verdicts

    async def append(
        self,
        runtime: Runtime,
        claim: Claim,
        attempt: int,
        blob: Blob,
        offset: int,
        pieces: Sequence[bytes],
    ) -> Verdict:
        jobs = self._store.session.jobs
        verdict = await jobs.append(self._connect(), claim, attempt, blob, offset, pieces)
        if blob is Blob.STEPS and verdict is Verdict.GO_ON:
            self._store.invariants.steps.on_stored(claim.id, b"".join(pieces))
        return verdict

    async def lapsed(self, runtime: Runtime, most: int, after: str) -> list[Snapshot]:
        jobs = await self._store.session.jobs.lapsed(self._connect(), most, after)
        if not jobs and not after and self._ledger.world.now > self._ledger.calm_from:
            self._store.on_calm()
        return jobs

    async def take_over(self, runtime: Runtime, claim: Claim, attempt: int, *terms: Any) -> bool:
        store = self._store
        is_taken = await store.session.jobs.take_over(self._connect(), claim, attempt, *terms)
        if is_taken:
            job = self._ledger.jobs[claim.id]
            store.invariants.kept.drop(job)
            self._ledger.note_take_over(job, self._worker, attempt + 1)
            store.invariants.endings.expect(job, None)
        return is_taken

    async def finish(
        self, runtime: Runtime, claim: Claim, attempt: int, outcome: Outcome
    ) -> int | Verdict:
        store = self._store
        evicted = await store.session.jobs.finish(self._connect(), claim, attempt, outcome)
        work = self._ledger.jobs.get(claim.id)
        if work is None or (attempt != work.attempt and not isinstance(evicted, int)):
            return evicted
        self._ledger.note_end(work)
        if isinstance(evicted, int):
            store.invariants.endings.on_stored(work, attempt, outcome.state)
            store.invariants.kept.drop(work)
            work.status, work.body = work.call.status, work.call.answer
            if outcome.answer is None or outcome.state is State.INTERRUPTED:
                work.status, work.body = (
                    0,
                    cast(bytes, outcome.answer.body) if outcome.answer else b"",
                )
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
