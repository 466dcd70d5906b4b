"""Takes a store's steps one at a time, on a clock that stands still between them."""

import os
from typing import Self

from msgspec.structs import replace

from longrun.core.account_lru import Allowance
from longrun.core.job_state import State
from longrun.core.record import Answer, Body, Record
from longrun.core.token_bucket import Decision, Rate
from longrun.runtime.clock import Clock
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import REAL_TIMERS, Timers
from longrun.stores.protocol import Refusal, Store, Terms

LEASE, KEEP, REMEMBER = 30.0, 100.0, 200.0


def new_job(
    key: str = "",
    *,
    account: str = "acme",
    kind: str = "export",
    credential: str = "a",
    request: str = "0",
    keep: float = KEEP,
) -> Record:
    """`credential` and `request` are one hex digit, which stands for a whole digest."""
    return Record(
        os.urandom(16).hex(), account, kind, "POST /exports", credential * 32, key, request * 32,
        True, keep, REMEMBER,
    )  # fmt: skip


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
        clock = Clock(lambda: 1_800_000_000 + self.elapsed, timers, timers)
        self.session = store.open(Terms(self.namespace, clock, LEASE, allowance or Allowance()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()

    def claim(self, job: Record, cap: int = 100, may_start: bool = True) -> Record | Refusal:
        return run_blocking(self.session.claim(THREADS, replace(job), cap, may_start))

    def claimed(self, job: Record, cap: int = 100, may_start: bool = True) -> Record:
        found = self.claim(job, cap, may_start)
        assert isinstance(found, Record), f"the claim was refused: {found}"
        return found

    def start(self, job: Record) -> Record:
        assert self.claimed(job).id == job.id, "the claim found an earlier job"
        return job

    def finish(
        self,
        job: Record,
        body: Body = b"done",
        state: State = State.COMPLETED,
        frees_key: bool = False,
    ) -> int | None:
        has_answer = state in (State.COMPLETED, State.FAILED)
        headers = [(b"link", b"<\xff>"), (b"Link", b"<b>")]
        outcome = replace(
            job, state=state, answer=Answer(200, headers, body, "Fine") if has_answer else None
        )
        return run_blocking(self.session.finish(THREADS, outcome, frees_key))

    def complete(self, job: Record, body: Body = b"done") -> Record:
        self.finish(self.start(job), body)
        return job

    def read(self, job: Record) -> Record | None:
        return run_blocking(self.session.read(THREADS, job.account, job.id))

    def state(self, job: Record) -> State:
        found = self.read(job)
        return State.FORGOTTEN if found is None else found.state

    def body(self, job: Record) -> bytes | None:
        found = self.read(job)
        return found.answer.body[:] if found and found.answer else None

    def renew(self, job: Record, progress: bytes = b"") -> bool:
        """Whether the job must stop."""
        return job.id in run_blocking(
            self.session.renew(THREADS, [replace(job, progress=progress)], LEASE)
        )

    def withdraw(self, job: Record) -> None:
        run_blocking(self.session.withdraw(THREADS, replace(job, state=State.FORGOTTEN)))

    def request_stop(self, job: Record) -> None:
        run_blocking(self.session.request_stop(THREADS, job.account, job.id))

    def listed(
        self, account: str = "acme", credential: str | None = None, page: int = 2
    ) -> list[str]:
        jobs: list[Record] = []
        digest = credential and credential * 32
        while more := run_blocking(
            self.session.list_jobs(
                THREADS, account, digest, jobs[-1].position if jobs else None, page
            )
        ):
            assert len(more) <= page and all(job.answer is None for job in more)
            jobs += more
        return [job.id for job in jobs]

    def accounts(self) -> list[str]:
        return run_blocking(self.session.accounts(THREADS))

    def take(
        self, rate: Rate, subject: str = "acme", cost: int = 1, limit: str = "limit"
    ) -> Decision:
        return run_blocking(self.session.take(THREADS, limit, subject, rate, cost))

    def hold(self, holder: str, slots: int = 2) -> bool:
        return run_blocking(self.session.hold_slot(THREADS, "pool", holder, slots))

    def renew_slot(self, holder: str) -> None:
        run_blocking(self.session.renew_slots(THREADS, [("pool", holder)], LEASE))

    def release(self, holder: str) -> None:
        run_blocking(self.session.release_slot(THREADS, "pool", holder))
