"""A request: what `identify` and `per` functions see, and what an adapter must provide."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from longrun.core.caller import Caller
from longrun.core.record import Body, Header
from longrun.runtime.base import Runtime

if TYPE_CHECKING:
    from longrun.http.addresses import Proxies
    from longrun.http.capture import Capture


class Headers(Mapping[str, str]):
    """Headers by name in any letter case. The values of a repeated name are joined."""

    def __init__(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        self._values = {
            name.decode("latin-1"): value.decode("latin-1")
            for name, value in join_repeats(pairs).items()
        }

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def join_repeats(pairs: Iterable[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    values: dict[bytes, list[bytes]] = {}
    for name, value in pairs:
        values.setdefault(name.lower(), []).append(value)
    return {name: (b"; " if name == b"cookie" else b", ").join(it) for name, it in values.items()}


class Request(ABC):
    """An HTTP request, without its body.

    Attributes:
        method: In upper case.
        path: Decoded, and without the mount prefix.
        native: The ASGI scope or the WSGI environ.
    """

    __slots__ = ("caller", "header", "identified", "method", "native", "path", "proxies", "runtime")

    method: str
    path: str
    native: Any

    header: Callable[[bytes], bytes | None]  # By lower-case name.
    runtime: Runtime
    proxies: "Proxies"
    caller: Caller | None
    identified: bool | None  # None until `identify` is asked, and false if it raised.

    site: Any = None
    job_route: str | None = None  # Of the job that a poll is about.

    waits_block_others = False  # The server answers nobody else while this request waits.

    @property
    def headers(self) -> Headers:
        return Headers(self.raw_headers())

    @property
    def query(self) -> dict[str, str]:
        """The query's parameters; of a repeated name, the last value."""
        return dict(parse_qsl(self.raw_query().decode(errors="replace"), keep_blank_values=True))

    @property
    def cookies(self) -> dict[str, str]:
        # `SimpleCookie` drops every cookie after one that it dislikes, and browsers send those.
        pairs = (
            it.partition("=") for it in (self.header(b"cookie") or b"").decode("latin-1").split(";")
        )
        return {name.strip(): value.strip().strip('"') for name, equals, value in pairs if equals}

    @property
    def client(self) -> str | None:
        """The client's address: the peer's, or the one that `trusted_proxies` forwarded."""
        return self.proxies.client(self.peer(), self.header(b"x-forwarded-for")) or None

    @abstractmethod
    def raw_headers(self) -> Iterable[tuple[bytes, bytes]]: ...

    @abstractmethod
    def raw_query(self) -> bytes: ...

    @abstractmethod
    def mount(self) -> str:
        """The prefix under which the app is served."""

    @abstractmethod
    def peer(self) -> str:
        """The address of the other end of the connection; empty on a Unix socket."""

    @abstractmethod
    async def receive(self) -> tuple[bytes, bool]:
        """The next piece of the body, and whether more follows. Raises `EOFError` if cut short."""

    async def ask_app(self, method: str, path: str, headers: list[Header]) -> list[Header]:
        """The headers of the app's answer to a request with only `headers`, and no body."""
        return []

    @abstractmethod
    def call_app(self, body: Body, hidden: frozenset[bytes], capture: "Capture") -> Awaitable[None]:
        """Run the app on this request, with `body` and without the `hidden` headers."""
