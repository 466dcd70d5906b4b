"""`Client` and `AsyncClient`: the same `Call`, blocking or on an event loop."""

from collections.abc import AsyncGenerator, Generator
from typing import Any, Generic, Self, TypeVar, Unpack

from httpx2 import URL, Response

from longrun.client.api import Api
from longrun.client.call import Call
from longrun.client.events import Event
from longrun.client.settings import CallOptions, FollowOptions
from longrun.client.streaming import StreamCall
from longrun.client.wire import AsyncWire, BlockingWire
from longrun.core.checks import Duration
from longrun.runtime.threads import iterate_blocking, run_blocking

Wire = TypeVar("Wire", BlockingWire, AsyncWire)


class BaseClient(Generic[Wire]):
    _make_wire: type[Wire]

    def __init__(
        self,
        base_url: str | URL,
        token: str | None = None,
        *,
        timeout: Duration | None = None,
        retry_for: Duration | None = None,
        **httpx_options: Any,
    ) -> None:
        """
        Args:
            base_url: Paths go below it, and no other origin is ever called.
            token: Sent as `Authorization: Bearer`.
            timeout: For each whole call. By default there is none.
            retry_for: How long to ride out an outage or refusals: 120 s, or 5 s until the server
                has answered once.
            **httpx_options: For the httpx2 client, such as `headers`, `verify` or `transport`.
        """
        self._api = Api(base_url, token, timeout, retry_for, httpx_options)
        self._wire: Wire = self._make_wire(**self._api.http_options)


class Client(BaseClient[BlockingWire]):
    """Calls one API. Threads may share it."""

    _make_wire = BlockingWire

    def request(self, method: str, path: str | URL, **options: Unpack[CallOptions]) -> Response:
        """Send a request, follow its job if it becomes one, and return the final response.

        Raises:
            CallError: There is no final response. Its `job_url`, if any, is for `resume`.
        """
        return run_blocking(Call(self._api, self._wire, options).start(method, path, options))

    def resume(self, job_url: str | URL, **options: Unpack[FollowOptions]) -> Response:
        """Follow a job that is already running or done, and return its final response."""
        return run_blocking(Call(self._api, self._wire, options).follow(self._api.job_url(job_url)))

    def stream(
        self, method: str, path: str | URL, **options: Unpack[CallOptions]
    ) -> Generator[Event, None, None]:
        """Yield the events or JSON lines of a stream as they come, each once, across reconnects.

        Raises:
            NoStream: The answer is something else, or the stream broke.
            CallError: As in `request`.
        """
        call = StreamCall(self._api, self._wire, options)
        return iterate_blocking(call.events(method, path, options))

    def close(self) -> None:
        self._wire.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient[AsyncWire]):
    """`Client` for asyncio and trio."""

    _make_wire = AsyncWire

    async def request(
        self, method: str, path: str | URL, **options: Unpack[CallOptions]
    ) -> Response:
        """See `Client.request`."""
        return await Call(self._api, self._wire, options).start(method, path, options)

    async def resume(self, job_url: str | URL, **options: Unpack[FollowOptions]) -> Response:
        """See `Client.resume`."""
        return await Call(self._api, self._wire, options).follow(self._api.job_url(job_url))

    def stream(
        self, method: str, path: str | URL, **options: Unpack[CallOptions]
    ) -> AsyncGenerator[Event, None]:
        """See `Client.stream`."""
        return StreamCall(self._api, self._wire, options).events(method, path, options)

    async def aclose(self) -> None:
        await self._wire.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
