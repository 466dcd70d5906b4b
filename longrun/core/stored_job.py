"""A job in a store, and the rules for what time, attempts and callers may do to it.

The memory store runs these rules. Other stores repeat those that must be atomic, in their own
language, and the conformance machine holds them to the same results.
"""

from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.claim import Claim
from longrun.core.job_state import (
    EXPIRED,
    FORGOTTEN,
    INTERRUPTED,
    RUNNING,
    TRANSITIONS,
    UNFINISHED,
    State,
)
from longrun.core.outcome import Answer, Blob


class Verdict(Enum):
    """What a store tells an attempt that writes to it."""

    GO_ON = "go_on"
    STOP = "stop"  # A caller has cancelled the job.
    LOST = "lost"  # Another attempt owns the job. Nothing was written.
    UNKNOWN = "unknown"  # The store has no such job. Nothing was written.


class Snapshot(Struct, frozen=True, gc=False):
    """A job as a reader found it."""

    claim: Claim
    state: State
    attempt: int
    progress: bytes
    answer: Answer | None
    started_at: float
    elapsed: float
    time_to_live: float = 0.0  # Until a running job reads as interrupted, if nobody renews it.
    position: int = 0  # Rises with each job of the account, and orders its list.
    head: Answer | None = None  # Of an answer that grows, where it was asked for. It has no body.

    def awaits_another_attempt(self) -> bool:
        """As `StoredJob`'s, at the moment when it was read."""
        return self.state is RUNNING and 0 < self.time_to_live <= self.claim.resume_within


class StoredJob(Struct, eq=False, gc=False):
    """`now` is the wall clock, and `lease_now` the store's own clock for leases."""

    claim: Claim
    position: int
    started_at: float
    alive_until: float  # The end of its lease, plus `resume_within`.
    state: State = RUNNING
    attempt: int = 1
    taker: str = ""  # Who began the latest attempt, after the first.
    stop_requested: bool = False
    progress: bytes = b""
    answer: Answer | None = None
    ended_at: float = 0.0
    end_due: float | None = None  # From when any worker may call `on_end`, while that is owed.

    def pass_time(self, now: float, lease_now: float) -> State:
        """The state that time has led to. The caller makes the change, and tidies up after it."""
        state = self.state
        if state is RUNNING:
            if lease_now < self.alive_until:
                return RUNNING
            state, self.ended_at = (
                INTERRUPTED,
                max(self.started_at, now - (lease_now - self.alive_until)),
            )
        expires_at = self.ended_at + self.claim.keep
        if now < expires_at:
            return state
        return EXPIRED if now < expires_at + self.claim.remember else FORGOTTEN

    def snapshot(self, now: float, lease_now: float, answer: Answer | None = None) -> Snapshot:
        is_running = self.state is RUNNING
        return Snapshot(
            self.claim,
            self.state,
            self.attempt,
            self.progress,
            answer,
            self.started_at,
            max(0.0, (now if is_running else self.ended_at) - self.started_at),
            self.alive_until - lease_now if is_running else 0.0,
            self.position,
        )

    def verdict_on(self, attempt: int) -> Verdict:
        if attempt != self.attempt:
            return Verdict.LOST
        return Verdict.STOP if self.stop_requested and self.state is RUNNING else Verdict.GO_ON

    def takes(self, blob: Blob, attempt: int) -> bool:
        if attempt != self.attempt:
            return blob is Blob.LATE and self.state in UNFINISHED and self.claim.resume_within > 0
        return self.state in UNFINISHED or (blob is Blob.NOTES and self.state is not EXPIRED)

    def abandon(self, lease_now: float) -> None:
        """It passes to an attempt that nobody runs, and lapses now, with none to follow."""
        self.claim = replace(self.claim, resume_within=0.0)
        self.attempt, self.alive_until = self.attempt + 1, lease_now

    def may_end_as(self, state: State) -> bool:
        return state in TRANSITIONS[self.state]

    def may_be_withdrawn(self) -> bool:
        return self.state in UNFINISHED and self.attempt == 1

    def may_be_stopped(self) -> bool:
        return self.state is RUNNING and self.claim.cancellable

    def awaits_another_attempt(self, lease_now: float) -> bool:
        lapsed_at = self.alive_until - self.claim.resume_within
        return self.state is RUNNING and lapsed_at <= lease_now < self.alive_until

    def may_be_reopened(self) -> bool:
        return self.state is INTERRUPTED and self.claim.resume_within > 0

    def owes_its_end(self, now: float) -> bool:
        return self.state is not RUNNING and self.end_due is not None and self.end_due <= now

    def may_put_off_end(self, attempt: int, state: State) -> bool:
        """Whether a call of `on_end` is owed for this very outcome, and not for a later one."""
        is_same = self.attempt == attempt and self.state in (state, EXPIRED)
        return is_same and self.state is not RUNNING and self.end_due is not None
