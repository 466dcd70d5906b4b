"""Every exception that longrun raises."""


class LongrunError(Exception):
    """The base of longrun's errors."""


class ConfigError(LongrunError, ValueError):
    """A setting or an argument is wrong. The message names it and the cure."""


class MissingExtra(ConfigError, ImportError):
    """A feature needs a library that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs longrun's '{extra}' extra: run "
            f'pip install "longrun[{extra}] @ git+<URL>", or pip install ".[{extra}]" in a clone'
        )


class InvalidKey(LongrunError, ValueError):
    """An idempotency key is malformed."""


class KeyReused(LongrunError):
    """An idempotency key is already bound to a different request."""


class CapacityBusy(LongrunError):
    """The work did not start, for want of room. Its subclasses say whose room ran out."""

    def __init__(self, message: str, retry_after: int = 30) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class AccountBusy(CapacityBusy):
    """The account runs all the jobs of this kind that it may."""


class PoolBusy(CapacityBusy):
    """A pool that all accounts share is full."""

    def __init__(self, message: str, retry_after: int = 10, code: str = "capacity_busy") -> None:
        super().__init__(message, retry_after)
        self.code = code


class ServerBusy(CapacityBusy):
    """The process or its store has no room for this account, or is shutting down."""


class JobNotFound(LongrunError, LookupError):
    """The account has no such job, or it has been forgotten."""


class JobNotCancellable(LongrunError):
    """The job's kind is not `cancellable`."""


class NoResult(LongrunError):
    """`Job.result` was read from a job that has none to give."""


class ResultTooLarge(LongrunError):
    """An answer is larger than longrun may keep."""


class StepFailed(LongrunError):
    """A step has run, and left no result: it raised, or what it returned cannot be stored."""


class AnswerGone(LongrunError):
    """A large answer expired, or was evicted, while it was being read."""


class StreamCut(LongrunError):
    """Has the server drop a reader's connection, so that a part of a stream never looks whole."""


class StoreUnavailable(LongrunError):
    """The store did not answer in time, or could not do what was asked."""

    may_have_landed = True  # A store clears this when it knows that the step changed nothing.
    holds_answers = False  # A store sets this if an answer that it lacks must not be sent.


class StoreMisconfigured(StoreUnavailable, ConfigError):
    """The store cannot be used until somebody changes a setting: retrying will not help."""


class JobCancelled(BaseException):
    """Raised by `progress()` in a job that must stop. `except Exception` does not catch it."""
