"""Gives longrun's answers the CORS headers that the app gives on a job's route."""

import logging
import threading
from collections.abc import Iterable, Sequence

from cachetools import TTLCache

from longrun.core.outcome import Header
from longrun.http.reply import Reply
from longrun.http.request import Request
from longrun.http.routes import Route
from longrun.runtime.timers import REAL_TIMERS

logger = logging.getLogger("longrun")

_ORIGIN, _EXPOSE = b"access-control-allow-origin", b"access-control-expose-headers"
_CREDENTIALS = b"access-control-allow-credentials"
_ASKS, _METHODS = b"access-control-request-method", b"access-control-allow-methods"
# An app may need these to answer at all, and none is a credential.
_PASSED_ON = (
    b"origin host forwarded x-forwarded-host x-forwarded-proto "
    b"access-control-request-headers access-control-request-private-network"
).split()
_NOT_IN_A_PREFLIGHT = (b"authorization", b"cookie", b"transfer-encoding")
_CACHE_BYTES, _CACHE_SECONDS = 1 << 20, 10
_PATIENCE = 5.0

Target = tuple[str, str]  # The method and the path of a request to the app.


def is_cross_origin(request: Request) -> bool:
    if (origin := request.header(b"origin")) is None:
        return False
    if site := request.header(b"sec-fetch-site"):
        return site != b"same-origin"
    return origin.partition(b"://")[2] != request.header(b"host")


def has_more_than_a_preflight(request: Request) -> bool:
    """A body or a credential, which no browser sends with one."""
    has_body = request.header(b"content-length") not in (None, b"", b"0")
    return has_body or any(map(request.header, _NOT_IN_A_PREFLIGHT))


class Cors:
    """For the cross-origin requests to one app."""

    def __init__(self, routes: Sequence[Route], jobs_path: str, exposed: Sequence[str]) -> None:
        self._targets = {
            it.name: (it.pattern.method or "POST", it.pattern.example()) for it in routes
        }
        self._jobs_path = jobs_path
        self._exposed = ", ".join(exposed).encode()
        self._lock = threading.Lock()
        self._known: TTLCache[object, tuple[int, list[Header]]]
        self._known = TTLCache(_CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda it: it[0])

    def exposing(self, headers: Iterable[Header]) -> list[Header]:
        """Also where the app allows nothing, since CORS middleware may stand further out."""
        return _joined([*headers, (_EXPOSE, self._exposed)], _EXPOSE)

    async def share(self, request: Request, reply: Reply, *, is_poll: bool) -> None:
        """Let the origin read `reply` if it may read the answers of the route that it is about."""
        headers, own = reply.headers, self._targets.get(reply.job_route or "")
        targets = [own] if own else [*self._targets.values()]
        if not is_poll:
            targets = [(request.method, request.path)]
        # The list tells of every route's jobs, and a refusal of none.
        needs_all = reply.status < 400 or reply.job_route is not None
        if not any(name.lower() == _ORIGIN for name, _ in headers):
            granted = await self._granted(request, targets, needs_all)
            granted = [it for it in granted if it[0] in (_ORIGIN, _CREDENTIALS, _EXPOSE)]
            stale = {name for name, _ in granted} - {_EXPOSE}
            headers = [it for it in headers if it[0].lower() not in stale] + granted
            headers = _joined([*headers, (b"vary", b"Origin")], b"vary") if granted else headers
        reply.headers = self.exposing(headers)

    async def preflight(self, request: Request) -> Reply | None:
        """The answer to a poll's preflight: whoever may start a job may follow it."""
        granted = [
            it
            for it in await self._granted(request, [*self._targets.values()])
            if it[0] != _METHODS
        ]
        own = [(_METHODS, b"GET, HEAD, DELETE"), (b"vary", b"Origin")]
        return Reply(204, granted + own, b"") if granted else None

    async def in_the_handlers_place(self, request: Request) -> Reply | None:
        """What the app's middleware allows a preflight that must not reach its handler."""
        method = (request.header(_ASKS) or b"").decode("ascii", "replace")
        granted = await self._ask(request, method, request.path)
        return Reply(204, [*granted, (b"vary", b"Origin")], b"") if granted else None

    async def _granted(
        self, request: Request, targets: Sequence[Target], needs_all: bool = False
    ) -> list[Header]:
        granted = []
        for target in targets:
            granted.append(await self._ask(request, *target))
            if bool(granted[-1]) != needs_all:
                return granted[-1]
        return min(granted, key=lambda it: _CREDENTIALS in dict(it), default=[])

    async def _ask(self, request: Request, method: str, path: str) -> list[Header]:
        sent = [(name, value) for name in _PASSED_ON if (value := request.header(name))]
        if request.header(b"cookie"):  # Some name the origin, and not `*`, only if there is one.
            sent.append((b"cookie", b""))
        key = (request.header(_ASKS) is None, method, path, *sent)
        with self._lock:
            if known := self._known.get(key):
                return known[1]
        headers = []
        if probe := request.site.framework.harmless_request(path, self._jobs_path):
            if request.header(_ASKS) or probe[0] == "OPTIONS":
                probe, sent = ("OPTIONS", probe[1]), [*sent, (_ASKS, method.encode())]
            try:
                with request.runtime.until(REAL_TIMERS, REAL_TIMERS.now() + _PATIENCE):
                    headers = [
                        (it.lower(), value) for it, value in await request.ask_app(*probe, sent)
                    ]
            except Exception:  # The caller must still hear of its job.
                logger.exception("The app raised when asked for its CORS headers")
        is_allowed = dict(headers).get(_ORIGIN) in (b"*", request.header(b"origin"))
        granted = [it for it in headers if is_allowed and it[0].startswith(b"access-control-")]
        with self._lock:  # Callers choose the keys, so their size counts.
            self._known[key] = (min(len(repr((key, granted))) + 500, _CACHE_BYTES), granted)
        return granted


def _joined(headers: list[Header], name: bytes) -> list[Header]:
    """`headers` with one line for `name`, which has each item once."""
    lines = b",".join(value for it, value in headers if it.lower() == name)
    items = {it.strip().lower(): it.strip() for it in lines.split(b",") if it.strip()}
    return [*(it for it in headers if it[0].lower() != name), (name, b", ".join(items.values()))]
