"""What longrun asks of an app's framework. The defaults suit an app of which nothing is known."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from longrun.core.patterns import ANY_SEGMENT, Pattern

T = TypeVar("T")
UNUSED_METHOD = "TRACE"


class AppRoute(NamedTuple):
    """A route of the app. It may seem to match more than it does, and never less."""

    path: str  # As the app spells it.
    methods: frozenset[str] | None  # None is any.
    segments: tuple[str, ...]
    open_ended: bool
    handler: Any = None  # None if no HTTP handler of the app's is behind it.

    def overlaps(self, pattern: Pattern) -> bool:
        """Whether one request may match both."""
        spare = len(self.segments) - len(pattern.segments)
        return (
            (self.methods is None or pattern.method is None or pattern.method in self.methods)
            and (spare == 0 or (pattern.open_ended if spare > 0 else self.open_ended))
            and all(map(_may_equal, self.segments, pattern.segments))
        )


def _may_equal(own: str, other: str) -> bool:
    head, *rest = own.split(ANY_SEGMENT)
    fits = other.startswith(head) and other.endswith(rest[-1]) if rest else own == other
    return fits or ANY_SEGMENT in other


class Framework:
    stops_by_hang_up = False  # Only `http.disconnect` cancels a handler.
    has_longrun = False  # Another of longrun's middlewares stands further in.
    has_probe = False  # `around_identify` goes through middleware, which may turn callers away.
    own_mount = ""  # A prefix that the app puts in place of the server's, as FastAPI may.

    def routes(self) -> list[AppRoute] | None:
        return None

    def route_tables(self) -> list[Any]:
        """The lists to which the app may yet add routes."""
        return []

    def parts_of(self, handler: Any, method: str) -> list[Any]:
        """What may bear the marks of a request to a route's handler, the most specific first."""
        return [handler]

    def choices_of(self, handler: Any, method: str) -> dict[str, Any]:
        """More such parts by name, of which a request's body picks one."""
        return {}

    def parts_at(self, method: str, path: str) -> list[Any] | None:
        """Those that the framework's own router leads to. `None` leaves it to `parts_for`."""
        return []

    async def parts_for(self, request: Any) -> list[Any] | None:
        return None

    def path_below(self, mount: str, path: str) -> str:
        """Most servers leave the mount prefix in the path, and some take it out."""
        mount = mount.rstrip("/")
        if path.startswith(mount) and path[len(mount) : len(mount) + 1] in ("", "/"):
            return path[len(mount) :] or "/"
        return path

    def is_websocket(self, environ: Mapping[str, Any]) -> bool:
        return False

    def handler_is_async(self, scope: Mapping[str, Any]) -> bool:
        """Whether the handler is known to run on the event loop, as a bare ASGI app does."""
        return True

    def ends_streams_honestly(self, scope: Mapping[str, Any]) -> bool:
        """False if a broken stream may be ended as if it were whole, before the app raises."""
        return True

    def secrets(self) -> list[Any]:
        """The app's own, with the newest first."""
        return []

    def outermost(self) -> Any:
        """The WSGI app whose own middleware longrun is part of, if there is one."""
        return None

    def for_jobs(self, app: Any) -> Any:
        return app

    async def around_identify(self, request: Any, ask: Callable[[], Awaitable[T]]) -> T:
        """Run `ask` where the app's login would run, or raise `TurnedAway`."""
        return await ask()

    def call_identify(self, identify: Callable[[Any], T], request: Any) -> T:
        return identify(request)

    async def await_identify(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    def session_cookie(self) -> str | None:
        """The name of the cookie that holds its session."""
        return None

    def steady_cookies(self, header: bytes) -> bytes:
        """A `Cookie` header, less what changes when a session that is the same is signed anew."""
        return header

    def login_url(self, mount: str, then: str) -> str | None:
        """Its login page, with `then` as the URL to go on to."""
        return None

    def render_page(self, page: Any) -> str | None:
        """A `Page` as HTML, if the app has a template for that."""
        return None

    async def takes_preflight_for_work(self, request: Any) -> bool:
        """Whether it may reach a handler that runs for `OPTIONS` as for any other method."""
        return True

    def harmless_request(self, path: str, jobs_path: str) -> tuple[str, str] | None:
        """A method and a path near `path` where neither it nor a preflight reaches a handler.

        `OPTIONS` means that only a preflight may be sent.
        """
        return UNUSED_METHOD, jobs_path
