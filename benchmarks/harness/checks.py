"""A time counts only if the work was really done."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler


class BenchmarkFailed(Exception):
    """The row has no figure: its work was not done, or could not be."""


def require(condition: object, what: str, *seen: object) -> None:
    if not condition:
        raise BenchmarkFailed(f"expected {what}" + (f", but saw {seen!r:.600}" if seen else ""))


@contextmanager
def no_errors_from_longrun() -> Iterator[None]:
    """While its store is unreachable longrun counts limits in memory, which would look fast."""
    handler = BufferingHandler(capacity=1 << 30)
    handler.setLevel(logging.WARNING)
    logger = logging.getLogger("longrun")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    require(not handler.buffer, "no warning", *(it.getMessage() for it in handler.buffer))
