"""The job state machine. Nothing changes a job's state unless `TRANSITIONS` allows it."""

from enum import StrEnum


class State(StrEnum):
    """What a store records. The values are part of the stored format."""

    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CRASHED = "crashed"
    TOO_LARGE = "too_large"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    EXPIRED = "expired"
    FORGOTTEN = "forgotten"


class Status(StrEnum):
    """What a caller is told."""

    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


_WORK_ENDS = {
    State.COMPLETED: "answers below 400",
    State.FAILED: "answers 400 or above",
    State.CRASHED: "raises",
    State.TOO_LARGE: "answers too much",
    State.TIMED_OUT: "stops at its timeout",
    State.CANCELLED: "stops when asked",
}
_EXPIRES = {State.EXPIRED: "keep ends, or evicted"}

# From each state: the states that may follow, and why.
TRANSITIONS: dict[State, dict[State, str]] = {
    State.RUNNING: {
        **_WORK_ENDS,
        State.INTERRUPTED: "lease lapses, drain ends, or abandoned",
        State.FORGOTTEN: "withdrawn before it starts",
    },
    # Its process may only have been paused, and then the true outcome wins.
    State.INTERRUPTED: {
        **_WORK_ENDS,
        **_EXPIRES,
        State.FORGOTTEN: "withdrawn before it starts",
        State.RUNNING: "a repeat resumes it",
    },
    **dict.fromkeys(_WORK_ENDS, _EXPIRES),
    State.EXPIRED: {State.FORGOTTEN: "remember ends"},
    State.FORGOTTEN: {},
}

# The states in which the work's own outcome is still unknown.
UNFINISHED = tuple(state for state in State if State.COMPLETED in TRANSITIONS[state])

STATUS_OF: dict[State, Status] = {
    State.RUNNING: Status.RUNNING,
    State.COMPLETED: Status.COMPLETED,
    State.FAILED: Status.FAILED,
    State.CRASHED: Status.FAILED,
    State.TOO_LARGE: Status.FAILED,
    State.TIMED_OUT: Status.FAILED,
    State.INTERRUPTED: Status.FAILED,
    State.CANCELLED: Status.CANCELLED,
    State.EXPIRED: Status.EXPIRED,
}

WHY_NO_ANSWER = {
    State.RUNNING: "The job is still running.",
    State.CRASHED: "The job raised an error before its answer was whole. It may be partly done.",
    State.TOO_LARGE: "The job ran, but its answer is too large to keep. Ask for less at a time.",
    State.TIMED_OUT: "The job was stopped at its time limit. It may be partly done.",
    State.CANCELLED: "The job was cancelled. It may be partly done.",
    State.INTERRUPTED: (
        "The job's process died or was stopped, or an operator ended it. It may be partly done."
    ),
    State.EXPIRED: "The job has ended, and its answer is no longer kept.",
}

# Python 3.11 takes 40 ns to find a member on its enum, and these are tested on every request.
RUNNING = State.RUNNING
COMPLETED = State.COMPLETED
INTERRUPTED = State.INTERRUPTED
EXPIRED = State.EXPIRED
FORGOTTEN = State.FORGOTTEN
