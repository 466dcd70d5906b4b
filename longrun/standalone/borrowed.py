"""`Jobs` and `AsyncJobs` on the engine of a `Longrun`, which alone opens and closes it."""

from typing import Self

from longrun.standalone.services import AsyncJobs, Jobs


class BorrowedJobs(Jobs):
    def __init__(self) -> None:
        """Its owner gives it an engine."""

    def close(self) -> None:
        """Its jobs drain with those of its `Longrun`."""

    def __enter__(self) -> Self:
        return self


class BorrowedAsyncJobs(AsyncJobs):
    def __init__(self) -> None:
        """Its owner gives it an engine."""

    async def aclose(self) -> None:
        """Its jobs drain with those of its `Longrun`."""

    close = aclose

    async def __aenter__(self) -> Self:
        return self
