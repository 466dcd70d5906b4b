"""Finds, describes and abandons the jobs of any account."""

import logging

from msgspec.structs import replace

from longrun.core.job_state import COMPLETED, EXPIRED, RUNNING, UNFINISHED
from longrun.core.origin import Origin
from longrun.core.outcome import NOTED_ATTEMPTS, Blob, place_of_note
from longrun.core.query import Query, place_of
from longrun.core.stored_job import Snapshot
from longrun.engine.inspecting.records import JobRecord, JobSummary
from longrun.engine.notes import ABANDONED, Note, Timeline, decode_note, encode_note
from longrun.engine.resuming.history import History
from longrun.engine.roster import Roster
from longrun.runtime.base import Runtime
from longrun.runtime.clock import Clock
from longrun.runtime.process import THIS_PROCESS
from longrun.stores.protocol import Session

logger = logging.getLogger("longrun")

_PAGE = 1000


class Inspector:
    def __init__(self, session: Session, roster: Roster, clock: Clock) -> None:
        self._store = session.jobs
        self._slots = session.slots
        self._roster = roster
        self._clock = clock

    async def search(self, runtime: Runtime, query: Query, most: int) -> list[JobSummary]:
        found: list[JobSummary] = []
        while count := min(_PAGE, most - len(found)):
            page = await self._store.search(runtime, query, count)
            for job in page:  # A first attempt's worker is in the claim.
                latest = 1 if job.claim.resume_within else 2  # Abandoning it has added one.
                notes = await self._notes(runtime, job, latest) if job.attempt > 1 else ()
                found.append(JobSummary(job, notes))
            if len(page) < count:
                break
            query = replace(query, before=place_of(page[-1]))
        return found

    async def inspect(self, runtime: Runtime, query: Query) -> JobRecord | None:
        if (job := await self._find(runtime, query)) is None:
            return None
        notes = await self._notes(runtime, job, NOTED_ATTEMPTS)
        last = notes[-1] if notes else Note(0, "", 0.0)
        steps, count = last.steps, last.step_count
        if not steps and job.state in UNFINISHED:  # No outcome has brought them.
            history = await History.read(runtime, self._store, job.claim)
            is_under_way = job.state is RUNNING and not job.awaits_another_attempt()
            timeline = Timeline(history.timings(job.attempt if is_under_way else 0))
            steps, count = timeline.steps(), timeline.count
        if job.state not in (RUNNING, COMPLETED, EXPIRED) and not last.error:
            job = await self._with_answer(runtime, job)  # Which says why it failed.
        return JobRecord(job, notes, steps, count)

    async def abandon(self, runtime: Runtime, query: Query) -> JobRecord | None:
        while (job := await self._find(runtime, query)) and job.state is RUNNING:
            note = Note(job.attempt + 1, THIS_PROCESS.name, self._clock.now(), ending=ABANDONED)
            await self._store.abandon(runtime, job.claim, job.attempt, encode_note(note))
            logger.warning("Job %s is abandoned", query.id, extra={"job_id": query.id})
        if job is None:
            return None
        notes = await self._notes(runtime, job, NOTED_ATTEMPTS)
        if notes and notes[-1].ending == ABANDONED:  # Again too, should a first try have failed.
            slots = [(pool, job.claim.id) for pool in Origin.read(job.claim.origin).pools]
            for slot in {*slots, *(slot for it in notes for slot in it.slots)}:
                await self._slots.release(runtime, slot)
            if run := self._roster.find(job.claim.id):
                run.renew_soon()
        return await self.inspect(runtime, replace(query, account=job.claim.account))

    async def _find(self, runtime: Runtime, query: Query) -> Snapshot | None:
        return next(iter(await self._store.search(runtime, query, 1)), None)

    async def _notes(self, runtime: Runtime, job: Snapshot, most: int) -> list[Note]:
        """Of the latest attempts, in order. One that was killed may have left none."""
        notes = []
        for attempt in range(max(0, job.attempt - most) + 1, job.attempt + 1):
            place = place_of_note(attempt)
            found = await self._store.read_blob(runtime, job.claim, Blob.NOTES, place, 1)
            notes += [note for note in map(decode_note, found) if note.attempt == attempt]
        return notes

    async def _with_answer(self, runtime: Runtime, job: Snapshot) -> Snapshot:
        whole = await self._store.read(runtime, job.claim.account, job.claim.id)
        if whole is None or (whole.state, whole.attempt) != (job.state, job.attempt):
            return job
        return replace(job, answer=whole.answer)
