"""What longrun asks of a store.

Each step is atomic and safe to send twice, and raises `StoreUnavailable` rather than outlast its
patience. A step waits only through the runtime that it is given, so one implementation serves
asyncio, trio and threads. Stores hold no policy: lifetimes and caps come with the call, and the
rules are the methods of `Claim` and `StoredJob`.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from longrun.core.account_lru import Allowance
from longrun.core.claim import Admission, Claim
from longrun.core.outcome import Blob, Outcome
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot, Verdict
from longrun.core.token_bucket import Decision, Draw
from longrun.runtime.base import Runtime
from longrun.runtime.clock import SYSTEM_CLOCK, Clock

# Steps for limits and pools sit on ordinary requests, which an outage may delay by 1 s at most.
LIMIT_PATIENCE = 0.75

Slot = tuple[str, str]  # A pool, and the holder of one of its slots.
Wake = Callable[[], object]


class Terms(Struct, frozen=True):
    """What holds for every step of a session."""

    namespace: str = "longrun"
    clock: Clock = SYSTEM_CLOCK
    lease: float = 30.0
    allowance: Allowance = Allowance()
    patience: float = 3.0  # The real seconds that a step for a job may take.


class Renewal(Struct, frozen=True, gc=False):
    claim: Claim
    attempt: int
    progress: bytes


class JobSteps(Protocol):
    """Every write names its attempt, and changes nothing unless that attempt owns the job."""

    async def check(self, runtime: Runtime) -> None:
        """Raise `StoreMisconfigured` if the store cannot keep longrun's promises for jobs."""

    async def claim(
        self,
        runtime: Runtime,
        claim: Claim,
        max_running: int,
        has_room: bool,
        request: bytes = b"",
        attempt: int = 1,
    ) -> Snapshot | Admission:
        """Find the job that stands for this request, or else `admit` it as `attempt`.

        That job is the holder of its key or, without a key, the oldest running job that it
        `joins`. Finding it brings its answer and counts as use, if the claim `repeats` it.
        The claim's own id gives `STARTED` again while that attempt runs, later its snapshot, and
        `NO_ROOM` once withdrawn. A store that is short of room keeps accounts to a fair share.
        A `request` becomes the first piece of the new job's `Blob.REQUEST`, which a lapse erases.
        """

    async def withdraw(self, runtime: Runtime, claim: Claim) -> None:
        """Undo a claim whose work never started, even one that has yet to arrive."""

    async def renew(
        self, runtime: Runtime, renewals: Sequence[Renewal], lease: float
    ) -> list[Verdict]:
        """Extend the lease and save the progress of each running job. A lease of 0 hands it over.

        A lapse counts only once another step has seen it. The job then stays interrupted, but is
        kept anew from now, since its answer may yet come.
        """

    async def finish(
        self, runtime: Runtime, claim: Claim, attempt: int, outcome: Outcome
    ) -> int | Verdict:
        """Record an outcome if the job `may_end_as` that, and say how many answers it evicted.

        The blobs that the outcome `erases` go, and its `note` is kept. If the job `has_on_end`,
        that falls due after a lease, for the caller makes the call. Raises `ResultTooLarge` if the
        store has no room.
        """

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Snapshot | None:
        """A job with its answer. This counts as use."""

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        """Mark a job that `may_be_stopped`, for its next renewal to report."""

    async def abandon(self, runtime: Runtime, claim: Claim, attempt: int, note: bytes) -> None:
        """`StoredJob.abandon` a job that still runs as `attempt`. The note is the next one's."""

    async def append(
        self,
        runtime: Runtime,
        claim: Claim,
        attempt: int,
        blob: Blob,
        offset: int,
        pieces: Sequence[bytes],
    ) -> Verdict:
        """Write pieces from the number `offset` on, if the job `takes` them, as durably as a claim.

        They last as its answer. Raises `ResultTooLarge` if the store has no room for them.
        """

    async def read_blob(
        self, runtime: Runtime, claim: Claim, blob: Blob, offset: int, most: int
    ) -> list[bytes]:
        """The pieces from the number `offset` on, up to the first that is missing."""

    async def lapsed(self, runtime: Runtime, most: int, after: str = "") -> list[Snapshot]:
        """Each job that `awaits_another_attempt` or `owes_its_end`, found without a scan.

        They are of any account, without answers, by rising id from above `after`.
        """

    async def take_over(
        self, runtime: Runtime, claim: Claim, attempt: int, taker: str, max_running: int = 0
    ) -> bool:
        """Begin the attempt after `attempt`, if the job awaits it. Say whether `taker` owns it now.

        A job that `may_be_reopened` is taken too, while its account runs fewer than `max_running`
        of its kind. It loses its outcome, and owes its end anew.
        """

    async def put_off_end(
        self, runtime: Runtime, job: Snapshot, seconds: float | None, if_due: bool = False
    ) -> bool:
        """Have `on_end` fall due in `seconds`, or never, if it `may_put_off_end`. Say if it did.

        With `if_due`, only while it `owes_its_end`: of several workers, one gets to make the call.
        """

    async def list_jobs(
        self, runtime: Runtime, account: str, owner: str | None, before: int | None, count: int
    ) -> list[Snapshot]:
        """Running and kept jobs, without answers, by falling `position` from below `before`."""

    async def search(self, runtime: Runtime, query: Query, count: int) -> list[Snapshot]:
        """What `Query.pick` takes of all jobs: with `origin`, without answers, and as no use.

        It must be quick among millions. What another session has just written may come late.
        """

    async def accounts(self, runtime: Runtime) -> list[str]:
        """The accounts that have running or kept jobs, in order. This may be slow."""

    async def namespaces(self, runtime: Runtime) -> list[str]:
        """All the store's namespaces that remember a job, in order. This may be slow."""


class News(Protocol):
    def watch(self, job_id: str, wake: Wake) -> None:
        """Call `wake`, from any thread, when a job ends, is asked to stop or is appended to.

        Needless calls are allowed. One is sure only if a `read` after this found the job running,
        or if the job is abandoned.
        """

    def unwatch(self, job_id: str, wake: Wake) -> None: ...


class BucketSteps(Protocol):
    async def take(self, runtime: Runtime, draws: Sequence[Draw]) -> list[Decision]:
        """Apply `Rate.take` to each bucket in turn, and stop after the first that refuses.

        Unlike other steps, one that is resent after a lost reply may charge twice. That errs on
        the strict side, where not resending would let a request pass on each stale connection.
        """


class SlotSteps(Protocol):
    async def hold(self, runtime: Runtime, slot: Slot, size: int) -> bool:
        """Lease a slot, if its pool of `size` has one free or the holder has it already."""

    async def renew(self, runtime: Runtime, slots: Sequence[Slot], lease: float) -> None:
        """Extend the lease of each that is still held."""

    async def release(self, runtime: Runtime, slot: Slot) -> None: ...


class Session(Struct, frozen=True):
    """One user's way into a store. Each part connects on first use, and again after `close`."""

    jobs: JobSteps
    news: News
    buckets: BucketSteps
    slots: SlotSteps
    close: Callable[[], None]  # Lets go of threads and connections. What is stored stays.
    is_shared: bool = True  # Whether other processes see the same jobs.


@runtime_checkable
class Store(Protocol):
    """What `store=` takes in place of a URL."""

    def open(self, terms: Terms) -> Session: ...
