"""The app behind longrun: one handler, which takes as long and answers as its call says."""

from longrun import astep, current_job, progress
from longrun.simulation.calls import Call
from longrun.simulation.ledger import Work
from longrun.simulation.network import SharedStore
from longrun.simulation.reply import SIGNATURE
from longrun.simulation.tally import Tally
from longrun.stores import Answer
from longrun.testing import VirtualWorker


class App:
    def __init__(self, store: SharedStore, tally: Tally) -> None:
        self._ledger = store.ledger
        self._invariants = store.invariants
        self._resume_within = store.resume_within
        self._tally = tally

    async def resume(self, process: VirtualWorker, worker: int) -> Answer:
        job = current_job()
        assert job is not None
        return await self.handle(self._ledger.jobs[job.id].call, process, worker)

    async def handle(self, call: Call, process: VirtualWorker, worker: int) -> Answer:
        ledger, tally, job, route = self._ledger, self._tally, current_job(), call.target.route
        attempt = job.attempt if job else 1
        if job and attempt > 1:
            work = ledger.jobs[job.id]
        else:
            work = Work(
                job.id if job else "", job.account if job else call.sender.caller.account, call.key,
                route, call.target.pools, call, worker, ledger.world.now, call.status, call.answer,
            )  # fmt: skip
            ledger.note_start(work)
            if job:
                work.resume_within = self._resume_within[job.kind]
                self._invariants.endings.expect(work, None)
                if call.key:
                    self._invariants.keys.on_start(work, call.key)
        groups = self._invariants.caps.on_start(work, process.max_jobs)
        if job:
            tally.note_start(attempt)
        try:
            timeout = route and route.kind.timeout
            if job and call.steps:
                await self._take_steps(work, process)
            elif timeout and timeout <= call.seconds:
                await process.after(timeout)
                progress()  # Raises, as it would in a real handler.
                await process.after(call.seconds - timeout)
            elif call.seconds:
                await process.after(call.seconds)
        finally:
            for group in groups:
                group.pop(work, None)
            if job:
                tally.running -= 1
            else:
                ledger.note_end(work)
        return Answer(call.status, [(SIGNATURE, f"{work.id} {attempt}".encode())], call.answer)

    async def _take_steps(self, work: Work, process: VirtualWorker) -> None:
        call, steps = work.call, self._invariants.steps

        async def take(number: int) -> bytes:
            result = steps.on_start(work, number) if work.resume_within else b""
            await process.after(call.seconds / len(call.steps))
            return result

        for number, repeatable in enumerate(call.steps):
            progress(number, len(call.steps))
            result = await astep(f"step {number}", take, number, repeatable=repeatable)
            if work.resume_within:
                steps.on_result(work, number, result)
