"""Looks for jobs that no worker attends to, on behalf of what this process serves."""

import logging
from collections import deque
from contextvars import Context
from functools import partial
from typing import Protocol

from longrun.core.claim import Claim
from longrun.core.errors import CapacityBusy, StoreUnavailable
from longrun.core.job_state import RUNNING
from longrun.core.policy import Kind
from longrun.core.stored_job import Snapshot
from longrun.engine.resuming.attempts import WITHOUT_A_REQUEST, Assignment, Attempts, Ending
from longrun.engine.resuming.endings import Endings
from longrun.engine.resuming.journal import Desk
from longrun.engine.resuming.requests import Brief, BriefMissing, StoredBrief
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking

logger = logging.getLogger("longrun")

_LOOK_EVERY = 0.4
_PAGE = 200
_MOST_AT_ONCE = 16


class Station(Protocol):
    """Something that serves jobs in this process: an app, or a `Jobs`."""

    @property
    def runtime(self) -> Runtime: ...

    def kind_of(self, claim: Claim) -> Kind | None:
        """The job's kind, if it serves that."""

    async def assign(self, claim: Claim, brief: Brief) -> Assignment | None:
        """How to run the job again. `None` leaves it to other workers."""


class Scout:
    def __init__(self, desk: Desk, attempts: Attempts, endings: Endings) -> None:
        self._desk = desk
        self._attempts = attempts
        self._endings = endings
        self._looker = Chore(desk.timers, _LOOK_EVERY, self.look)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._found: dict[Station, deque[Snapshot]] = {}
        self._takers: dict[object, Station] = {}
        self._in_hand: set[str] = set()
        self._beyond: set[tuple[Station, str, int]] = set()  # Attempts that it cannot serve.

    def add(self, station: Station) -> None:
        if station not in self._found:
            self._found[station] = deque()
            self._looker.schedule()

    def remove(self, station: Station) -> None:
        self._found.pop(station, None)

    def close(self) -> None:
        self._found = {}
        self._looker.cancel()

    def look(self) -> bool:
        for station in [it for it in list(self._found) if it.runtime.closed]:
            self.remove(station)
        if self._found and self._desk.roster.is_open:
            try:
                self._share_out(self._all_lapsed())
            except StoreUnavailable as error:
                self._desk.outages.note(error)
        return bool(self._found)

    def _all_lapsed(self) -> list[Snapshot]:
        """Every page, since the first may be full of jobs that are for other workers."""
        jobs: list[Snapshot] = []
        while True:
            after = jobs[-1].claim.id if jobs else ""
            jobs += (page := run_blocking(self._desk.store.lapsed(THREADS, _PAGE, after)))
            if len(page) < _PAGE:
                return sorted(jobs, key=lambda job: job.started_at)

    def _share_out(self, jobs: list[Snapshot]) -> None:
        lapsed = {job.claim.id for job in jobs}
        self._beyond = {it for it in list(self._beyond) if it[1] in lapsed}
        for station, queue in list(self._found.items()):
            own = [job for job in jobs if self._is_for(station, job)]
            queue.clear()
            queue.extend(own)
            at_work = list(self._takers.values()).count(station)
            for _ in range(min(len(own), _MOST_AT_ONCE - at_work)):
                self._takers[taker := object()] = station
                station.runtime.soon(partial(self._spawn, taker, station, queue))

    def _is_for(self, station: Station, job: Snapshot) -> bool:
        kind = station.kind_of(job.claim)
        if kind is None or job.state is not RUNNING:
            return kind is not None and kind.on_end is not None
        return kind.resumable and (station, job.claim.id, job.attempt) not in self._beyond

    def _spawn(self, taker: object, station: Station, queue: deque[Snapshot]) -> None:
        flow = self._take_all(taker, station, queue)
        try:
            station.runtime.spawn(flow, Context())
        except RuntimeError:  # No thread can be had just now.
            flow.close()
            self._takers.pop(taker, None)

    async def _take_all(self, taker: object, station: Station, queue: deque[Snapshot]) -> None:
        roster = self._desk.roster
        roster.begin_errand(taker, station.runtime)
        try:
            while roster.is_open and station in self._found:
                try:
                    job = queue.popleft()
                except IndexError:
                    return
                if job.claim.id not in self._in_hand:
                    await self._take(station, job)
        finally:
            self._takers.pop(taker, None)
            roster.end_errand(taker)

    async def _take(self, station: Station, job: Snapshot) -> None:
        claim, roster, kind = job.claim, self._desk.roster, station.kind_of(job.claim)
        self._in_hand.add(claim.id)
        try:
            if run := roster.find(claim.id):  # It was this process that stood still.
                run.renew_soon()
            elif kind and kind.on_end and job.state is not RUNNING:
                await self._endings.take(station.runtime, kind.on_end, job)
            elif kind and roster.has_room(claim.account):
                await self._resume(station, job, kind)
        except StoreUnavailable as error:
            self._desk.outages.note(error)
        except CapacityBusy:
            pass  # It waits for a slot in its pool.
        except Exception:
            logger.exception("Job %s cannot be taken up", claim.id, extra={"job_id": claim.id})
            self._beyond.add((station, claim.id, job.attempt))
        finally:
            self._in_hand.discard(claim.id)

    async def _resume(self, station: Station, job: Snapshot, kind: Kind) -> None:
        desk, runtime = self._desk, station.runtime
        try:
            brief = await StoredBrief.read(runtime, desk.store, job.claim)
            task = await station.assign(job.claim, brief)
        except BriefMissing:
            task = Assignment(kind, Ending(desk.runner.end, WITHOUT_A_REQUEST))
        if task is None:
            self._beyond.add((station, job.claim.id, job.attempt))
        elif desk.roster.is_open and (run := await self._attempts.take(runtime, job, task)):
            await run.ends_at_once()
