"""What longrun asks of a store.

Each step is atomic and safe to send twice, and raises `StoreUnavailable` rather than outlast its
patience. A step waits only through the runtime that it is given, so one implementation serves
asyncio, trio and threads. Stores hold no policy: lifetimes and caps come with the call.
"""

from collections.abc import Callable, Collection, Sequence
from enum import Enum
from typing import Protocol, runtime_checkable

from msgspec import Struct

from longrun.core.account_lru import Allowance
from longrun.core.record import Record
from longrun.core.token_bucket import Decision, Rate
from longrun.runtime.base import Runtime
from longrun.runtime.clock import SYSTEM_CLOCK, Clock

# Steps for limits and pools sit on ordinary requests, which an outage may delay by 1 s at most.
LIMIT_PATIENCE = 0.75


class Terms(Struct, frozen=True):
    """What holds for every step of a session."""

    namespace: str = "longrun"
    clock: Clock = SYSTEM_CLOCK
    lease: float = 30.0
    allowance: Allowance = Allowance()
    patience: float = 3.0  # The real seconds that a step for a job may take.


class Refusal(Enum):
    """Why a claim started nothing."""

    ACCOUNT_FULL = "account_full"
    NO_ROOM = "no_room"


class Session(Protocol):
    """One user's way into a store. It connects on first use, and again after `close`."""

    async def check(self, runtime: Runtime) -> None:
        """Raise `StoreMisconfigured` if the store cannot keep longrun's promises."""

    async def claim(
        self, runtime: Runtime, job: Record, max_running: int, may_start: bool
    ) -> Record | Refusal:
        """Return the job that stands for this request, recording `job` if there is none.

        That is the first of: the job with this id; the job that holds its key; without a key, a
        running twin (`twin_of`). Finding it counts as use, and brings its answer, if the request
        `is_repeat`. Failing those: `ACCOUNT_FULL`; then `NO_ROOM`, unless `may_start`.
        """

    async def withdraw(self, runtime: Runtime, job: Record) -> None:
        """Undo a claim whose work never started, even a claim that has yet to arrive."""

    async def renew(
        self, runtime: Runtime, jobs: Sequence[Record], lease: float
    ) -> Collection[str]:
        """Extend the lease and save the progress of those still running; say which must stop.

        One that reads as interrupted stays so, but is kept anew from now: its answer may yet come.
        """

    async def finish(self, runtime: Runtime, job: Record, frees_key: bool) -> int | None:
        """Record the state, answer and progress of `job`, if `TRANSITIONS` allows.

        Returns how many answers were evicted, or `None` if the job is unknown. Raises
        `ResultTooLarge` if the store could never hold the answer.
        """

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Record | None:
        """A job with its whole answer. This counts as use."""

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        """Mark a running job, for its next `renew` to report, and wake its watchers."""

    async def list_jobs(
        self, runtime: Runtime, account: str, credential: str | None, before: int | None, count: int
    ) -> list[Record]:
        """Running and kept jobs, without answers, by falling `position` from below `before`."""

    async def accounts(self, runtime: Runtime) -> list[str]:
        """The accounts that have running or kept jobs, in order. This may be slow."""

    def watch(self, job_id: str, wake: Callable[[], object]) -> None:
        """Call `wake`, from any thread, when a job ends or is asked to stop, or needlessly.

        An end is sure to be reported only if a `read` after this call found the job running.
        """

    def unwatch(self, job_id: str, wake: Callable[[], object]) -> None: ...

    async def take(
        self, runtime: Runtime, limit: str, subject: str, rate: Rate, cost: int
    ) -> Decision:
        """Apply `Rate.take` to the subject's bucket under the named limit."""

    async def hold_slot(self, runtime: Runtime, pool: str, holder: str, slots: int) -> bool:
        """Lease one of a pool's slots, if one is free or the holder has it already."""

    async def renew_slots(
        self, runtime: Runtime, held: Sequence[tuple[str, str]], lease: float
    ) -> None:
        """Extend the lease of each (pool, holder) that still has its slot."""

    async def release_slot(self, runtime: Runtime, pool: str, holder: str) -> None: ...

    def close(self) -> None:
        """Let go of threads and connections. What is stored stays."""


@runtime_checkable
class Store(Protocol):
    """What `store=` takes in place of a URL."""

    def open(self, terms: Terms) -> Session: ...
