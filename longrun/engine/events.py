"""What `on_event` is told."""

import logging
from collections.abc import Callable, Mapping

from msgspec import Struct

from longrun.core.job_state import State, Status

logger = logging.getLogger("longrun")


class JobStarted(Struct, frozen=True):
    """Sent from inside the job, so context variables that the hook sets reach the handler."""

    job_id: str
    kind: str
    account: str
    trace: Mapping[str, str]  # The request's `traceparent` and `tracestate`, if it had them.


class JobEnded(Struct, frozen=True):
    """Sent once for each `JobStarted`, by the same process, from any of its threads.

    Its status is `running` if the job goes on in another worker.
    """

    job_id: str
    kind: str
    account: str
    status: Status
    outcome: State  # Finer than `status`: tells a timeout from a crash.
    seconds: float


class JobRepeated(Struct, frozen=True):
    """A request joined a job or got its answer again, and so started no work."""

    job_id: str
    kind: str
    account: str


class Refused(Struct, frozen=True):
    """Work was turned away."""

    reason: str  # "rate_limit", "job_capacity", "pool", "server_busy" or "key_reused".
    name: str  # Of the limit, pool or kind, as the settings give it.


class AnswersEvicted(Struct, frozen=True):
    """Answers were dropped before their `keep` ended, to make room."""

    count: int


class StoreFailed(Struct, frozen=True):
    """A step could not reach the store."""

    message: str


Event = JobStarted | JobEnded | JobRepeated | Refused | AnswersEvicted | StoreFailed
Hook = Callable[[Event], object]


def guarded(hook: Hook) -> Hook:
    """A hook whose failure harms nothing."""

    def emit(event: Event) -> None:
        try:
            hook(event)
        except Exception:
            logger.exception("The on_event hook failed on %s", type(event).__name__)

    return emit
