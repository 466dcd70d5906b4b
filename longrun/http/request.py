"""A request: what `identify` and `per` functions see, and what an adapter must provide."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

from longrun.core.caller import Caller
from longrun.core.outcome import Header
from longrun.core.patterns import split_path
from longrun.core.stored_job import Snapshot
from longrun.engine.run import Run
from longrun.http.addresses import Proxies
from longrun.http.framework import Framework
from longrun.http.sealing import Seal
from longrun.runtime.base import Runtime, Signal


class Site(Struct):
    """What all requests to one app share."""

    app: Any
    job_app: Any  # The app as its jobs call it.
    framework: Framework
    proxies: Proxies
    seal: Seal | None = None  # Where a route is resumable.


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


class Request:
    """An HTTP request, without its body.

    Attributes:
        method: In upper case.
        path: Decoded, and without the mount prefix.
        native: The ASGI scope or the WSGI environ.
    """

    method: str
    path: str
    native: Any

    site: Site
    runtime: Runtime
    by_name: dict[bytes, bytes]  # Its headers, by lower-case name.
    header: Callable[[bytes], bytes | None]  # `by_name.get`

    # The flow's notes on it.
    seen_at: float
    caller: Caller | None = None
    identified: bool | None = None  # None until `identify` is asked, and false if it raised.
    refusal: Exception | None = None  # The app's own answer, if its login turned the caller away.
    held_for: Run | Snapshot | None = None

    between_repeats = ", "  # What joins the values of a header that came twice.
    holds_a_thread = False  # One of the server's, while it waits.
    waits_block_others = False  # The server answers nobody else meanwhile.

    @property
    def headers(self) -> Headers:
        return Headers(self.by_name.items())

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
        proxies = self.site.proxies
        return proxies.client(self.peer(), self.header(proxies.header)) or None

    def scheme(self) -> str:
        raise NotImplementedError

    def raw_query(self) -> bytes:
        raise NotImplementedError

    def mount(self) -> str:
        """The prefix under which the app is served."""
        raise NotImplementedError

    def sent_path(self) -> bytes | None:
        """As it came to the server, still encoded, if that is known and may not be `path`."""
        return None

    def rewritten_from(self) -> str:
        """The path that was sent, if more has happened to it than a mount prefix explains."""
        if (raw := self.sent_path()) is None:
            return ""
        sent = unquote(raw.partition(b"?")[0])
        own, whole = split_path(sent), split_path(self.mount() + self.path)
        is_the_same = (
            len(own) >= len(split_path(self.path)) and own == whole[len(whole) - len(own) :]
        )
        return "" if is_the_same else sent

    def peer(self) -> str:
        """The address of the other end of the connection; empty on a Unix socket."""
        raise NotImplementedError

    def plain_data(self) -> dict[str, Any]:
        """What a later attempt may have of `native`, besides the headers."""
        return {}

    async def receive(self) -> tuple[bytes, bool]:
        """The next piece of the body, and whether more follows. Raises `EOFError` if cut short."""
        raise NotImplementedError

    async def peek(self, most: int) -> bytes | None:
        """The whole body, which stays unread. `None` if it is over `most` bytes, or cut short."""
        raise NotImplementedError

    async def notice_hang_up(self, hung_up: Signal) -> None:
        """Set the signal if the caller leaves, where the server tells of that."""

    async def has_hung_up(self) -> bool:
        """Whether the caller is known to have left."""
        return False

    async def ask_app(self, method: str, path: str, headers: list[Header]) -> list[Header]:
        """The headers of the app's answer to a request with only `headers`, and no body."""
        return []
