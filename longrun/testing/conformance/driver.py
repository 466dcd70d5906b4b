"""Takes a store's steps one at a time, on a clock that stands still between them."""

import os
from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from longrun.core.account_lru import Allowance
from longrun.core.claim import STARTED, Admission, Claim
from longrun.core.job_state import State
from longrun.core.outcome import Answer, Blob, InBlob, Outcome
from longrun.core.query import Query, place_of
from longrun.core.stored_job import Snapshot, Verdict
from longrun.core.token_bucket import Decision, Rate
from longrun.runtime.clock import Clock
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import REAL_TIMERS, Timers
from longrun.stores.protocol import Renewal, Store, Terms

LEASE, KEEP, REMEMBER = 30.0, 100.0, 200.0
EPOCH = 1_800_000_000


def new_claim(
    key: str = "",
    *,
    account: str = "acme",
    kind: str = "export",
    route: str = "POST /exports",
    owner: str = "a",
    fingerprint: str = "0",
    sameness: str = "0",
    twin: str = "0",
    cancellable: bool = True,
    keep: float = KEEP,
    remember: float = REMEMBER,
    resume_within: float = 0.0,
    has_on_end: bool = False,
    origin: str = "",
) -> Claim:
    """In `owner`, `fingerprint`, `sameness` and `twin`, one character stands for a digest."""
    digests: tuple[str, str, str] = (fingerprint * 32, sameness * 32, twin * 32 if owner else "")
    terms = (cancellable, keep, remember, resume_within, has_on_end, origin)
    job_id = os.urandom(16).hex()
    return Claim(job_id, account, kind, route, owner * 32, key, *(digests + terms))


class Driver:
    """A session in a namespace of its own. No timer fires, so no sweep helps the store."""

    def __init__(
        self,
        store: Store,
        allowance: Allowance | None = None,
        *,
        namespace: str = "",
        real_time: bool = False,
    ) -> None:
        self.elapsed = 0.0
        self.namespace = namespace or f"conformance-{os.urandom(6).hex()}"
        timers = REAL_TIMERS if real_time else Timers(lambda: self.elapsed)
        clock = Clock(lambda: EPOCH + self.elapsed, timers, timers)
        self.session = store.open(Terms(self.namespace, clock, LEASE, allowance or Allowance()))
        self._jobs = self.session.jobs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()

    def claim(
        self,
        job: Claim,
        cap: int = 100,
        has_room: bool = True,
        request: bytes = b"",
        attempt: int = 1,
    ) -> Snapshot | Admission:
        return run_blocking(self._jobs.claim(THREADS, job, cap, has_room, request, attempt))

    def found(self, job: Claim, cap: int = 100, has_room: bool = True) -> Snapshot:
        found = self.claim(job, cap, has_room)
        assert isinstance(found, Snapshot), f"the claim found no earlier job: {found}"
        return found

    def start(self, job: Claim, cap: int = 100) -> Claim:
        found = self.claim(job, cap)
        assert found is STARTED, f"the claim was refused, or found an earlier job: {found}"
        return job

    def finish(
        self,
        job: Claim,
        body: bytes | InBlob = b"done",
        state: State = State.COMPLETED,
        frees_key: bool = False,
        attempt: int = 1,
        progress: bytes = b"",
        note: bytes = b"",
    ) -> int | Verdict:
        has_answer = state in (State.COMPLETED, State.FAILED)
        headers = [(b"link", b"<\xff\0>"), (b"Link", b"<b>")]
        answer = Answer(200, headers, body, "Fine") if has_answer else None
        outcome = Outcome(state, answer, frees_key, progress, note)
        return run_blocking(self._jobs.finish(THREADS, job, attempt, outcome))

    def complete(self, job: Claim, body: bytes = b"done") -> Claim:
        self.finish(self.start(job), body)
        return job

    def read(self, job: Claim) -> Snapshot | None:
        return run_blocking(self._jobs.read(THREADS, job.account, job.id))

    def state(self, job: Claim) -> State:
        found = self.read(job)
        return State.FORGOTTEN if found is None else found.state

    def body(self, job: Claim) -> object:
        found = self.read(job)
        return found.answer.body if found and found.answer else None

    def renew(
        self, job: Claim, progress: bytes = b"", attempt: int = 1, lease: float = LEASE
    ) -> Verdict:
        return run_blocking(self._jobs.renew(THREADS, [Renewal(job, attempt, progress)], lease))[0]

    def withdraw(self, job: Claim) -> None:
        run_blocking(self._jobs.withdraw(THREADS, job))

    def request_stop(self, job: Claim) -> None:
        run_blocking(self._jobs.request_stop(THREADS, job.account, job.id))

    def abandon(self, job: Claim, attempt: int = 1, note: bytes = b"abandoned") -> None:
        run_blocking(self._jobs.abandon(THREADS, job, attempt, note))

    def search(self, query: Query, page: int = 2) -> list[Snapshot]:
        jobs: list[Snapshot] = []
        while more := run_blocking(self._jobs.search(THREADS, query, page)):
            assert len(more) <= page and all(job.answer is None for job in more)
            jobs += more
            query = replace(query, before=place_of(more[-1]))
        return jobs

    def append(
        self, job: Claim, blob: Blob, offset: int, pieces: Sequence[bytes], attempt: int = 1
    ) -> Verdict:
        return run_blocking(self._jobs.append(THREADS, job, attempt, blob, offset, pieces))

    def pieces(self, job: Claim, blob: Blob, offset: int = 0, most: int = 10) -> list[bytes]:
        return run_blocking(self._jobs.read_blob(THREADS, job, blob, offset, most))

    def lapsed(self, page: int = 2) -> dict[str, int]:
        """The latest attempt of each such job."""
        jobs: dict[str, int] = {}
        while more := run_blocking(self._jobs.lapsed(THREADS, page, max(jobs, default=""))):
            ids = [job.claim.id for job in more]
            assert len(ids) <= page and ids == sorted(ids) and not jobs.keys() & ids
            jobs |= {job.claim.id: job.attempt for job in more}
        return jobs

    def put_off_end(
        self,
        job: Claim,
        state: State,
        seconds: float | None,
        if_due: bool = False,
        attempt: int = 1,
    ) -> bool:
        told = Snapshot(job, state, attempt, b"", None, 0.0, 0.0)
        return run_blocking(self._jobs.put_off_end(THREADS, told, seconds, if_due))

    def take_over(self, job: Claim, attempt: int, taker: str, cap: int = 0) -> bool:
        return run_blocking(self._jobs.take_over(THREADS, job, attempt, taker, cap))

    def listed(self, account: str = "acme", owner: str | None = None, page: int = 2) -> list[str]:
        jobs: list[Snapshot] = []
        while more := run_blocking(
            self._jobs.list_jobs(
                THREADS, account, owner and owner * 32, jobs[-1].position if jobs else None, page
            )
        ):
            assert len(more) <= page and all(job.answer is None for job in more)
            jobs += more
        return [job.claim.id for job in jobs]

    def accounts(self) -> list[str]:
        return run_blocking(self._jobs.accounts(THREADS))

    def namespaces(self) -> list[str]:
        return run_blocking(self._jobs.namespaces(THREADS))

    def take_all(
        self, rates: Sequence[Rate], subject: str = "acme", cost: int = 1
    ) -> list[Decision]:
        draws = [(f"{rate.count}/{rate.period}", subject, rate, cost) for rate in rates]
        return run_blocking(self.session.buckets.take(THREADS, draws))

    def take(self, rate: Rate, subject: str = "acme") -> Decision:
        return self.take_all([rate], subject)[0]

    def hold(self, holder: str, size: int = 2) -> bool:
        return run_blocking(self.session.slots.hold(THREADS, ("pool", holder), size))

    def renew_slot(self, holder: str) -> None:
        run_blocking(self.session.slots.renew(THREADS, [("pool", holder)], LEASE))

    def release(self, holder: str) -> None:
        run_blocking(self.session.slots.release(THREADS, ("pool", holder)))
