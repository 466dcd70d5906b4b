"""What the `on_event` hook is told."""

from longrun.engine.events import (
    AnswersEvicted,
    Event,
    JobEnded,
    JobRepeated,
    JobStarted,
    Refused,
    StoreFailed,
)

__all__ = [
    "AnswersEvicted",
    "Event",
    "JobEnded",
    "JobRepeated",
    "JobStarted",
    "Refused",
    "StoreFailed",
]
