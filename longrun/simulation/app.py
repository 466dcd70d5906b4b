"""The app behind longrun: one handler, which takes as long and answers as its call says."""

from longrun import current_job, progress
from longrun.simulation.calls import Call
from longrun.simulation.invariants import Invariants
from longrun.simulation.ledger import Ledger, Work
from longrun.simulation.reply import SIGNATURE
from longrun.simulation.tally import Tally
from longrun.stores import Answer
from longrun.testing import VirtualWorker


class App:
    def __init__(self, ledger: Ledger, invariants: Invariants, tally: Tally) -> None:
        self._ledger = ledger
        self._invariants = invariants
        self._tally = tally

    async def handle(self, call: Call, process: VirtualWorker, worker: int) -> Answer:
        ledger, tally, job, route = self._ledger, self._tally, current_job(), call.target.route
        work = Work(
            job.id if job else "", job.account if job else call.sender.caller.account, call.key,
            route, call.target.pools, worker, ledger.world.now, call.status, call.answer,
        )  # fmt: skip
        ledger.note_start(work)
        groups = self._invariants.caps.on_start(work, process.max_jobs)
        if job:
            tally.note_start()
            if call.key:
                self._invariants.keys.on_start(work, call.key)
        try:
            timeout = route and route.kind.timeout
            if timeout and timeout <= call.seconds:
                await process.after(timeout)
                progress()  # Raises, as it would in a real handler.
                await process.after(call.seconds - timeout)
            elif call.seconds:
                await process.after(call.seconds)
        finally:
            for group in groups:
                del group[work]
            if job:
                tally.running -= 1
            else:
                ledger.note_end(work)
        return Answer(call.status, [(SIGNATURE, work.id.encode())], call.answer)
