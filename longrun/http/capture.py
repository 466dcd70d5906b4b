"""Takes down a handler's answer, and decides what is stored and whether its key is used up."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from contextvars import Context

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.errors import ResultTooLarge
from longrun.core.idempotency import STATUSES_THAT_FREE_A_KEY
from longrun.core.job_state import COMPLETED, State
from longrun.core.outcome import Answer, Body, Header, Outcome
from longrun.engine.engine import Engine
from longrun.engine.run import Run
from longrun.http.cookies import sealed
from longrun.http.event_ids import Labeller
from longrun.http.job_replies import SENT_BY_THE_PROXY, JobReplies
from longrun.http.rate_limits import RATE_HEADERS
from longrun.http.redirects import REDIRECTS, from_the_root, leads_to_the_same_request
from longrun.http.request import Request
from longrun.http.routes import HandlerAnswer, Route
from longrun.http.stream_types import EVENTS, is_stream_type, stream_type
from longrun.http.stream_writer import StreamWriter
from longrun.runtime.spool import Spool

logger = logging.getLogger("longrun")

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_OF_CORS = b"allow-origin allow-credentials allow-headers allow-methods expose-headers max-age"
_FIRST_REQUEST_ONLY = RATE_HEADERS | {b"date", b"set-cookie", b"set-cookie2"}
_FIRST_REQUEST_ONLY |= {b"access-control-" + name for name in _OF_CORS.split()}
_LINKS = frozenset({b"location", b"content-location"})
_NEED_A_LOOK = _HOP_BY_HOP | _FIRST_REQUEST_ONLY | _LINKS | SENT_BY_THE_PROXY
# One stored answer must suit every reader, so the handler may not tailor it to the first.
_HIDDEN = frozenset({b"accept-encoding"})
_HIDDEN_ON_GET = _HIDDEN | {b"range", b"if-range", b"if-match", b"if-none-match"}
_HIDDEN_ON_GET |= {b"if-modified-since", b"if-unmodified-since"}


class Capture(Struct, eq=False):
    """The `Work` of a request. Each adapter's subclass has a `do` that runs the app, and calls
    `start`, then `write` for each piece of the body, then `finish`.
    """

    request: Request
    body: Body
    _route: Route
    _engine: Engine
    _replies: JobReplies

    first_headers: list[Header] | None = None  # For the request that started the job.
    length: int | None = None  # As the handler declared it, where a body follows.
    has_body: bool = True
    size: int = 0
    is_whole: bool = False
    stream: StreamWriter | None = None
    on_answer: Callable[..., Awaitable[None]] | None = None  # In place of ending the job.
    _head: tuple[int, list[Header], str] | None = None
    _spool: Spool | None = None

    def do(self, run: Run) -> Awaitable[object]:
        raise NotImplementedError

    def context(self) -> Context | None:
        return None

    def settle_in(self) -> None:
        pass

    def interrupt(self, run: Run) -> bool:
        return True

    def outcome_of(self, error: BaseException) -> Outcome:
        if self.size > self._engine.largest_answer or (self.stream and self.stream.is_too_large):
            return Outcome(State.TOO_LARGE)
        return Outcome(State.CRASHED, None, self._route_frees_key(self._replies.crashed))

    def hidden_headers(self) -> frozenset[bytes]:
        return _HIDDEN_ON_GET if self.request.method in ("GET", "HEAD") else _HIDDEN

    def start(self, run: Run, status: int, headers: Iterable[Header], reason: str = "") -> None:
        first, by_name = [], {}
        for name, value in headers:
            known_as = name.lower()
            by_name[known_as] = value = value + b""  # This raises unless it is bytes.
            first.append((name if reason else known_as, value))
        stored = first
        self.has_body = status not in (204, 304) and self.request.method != "HEAD"
        if not (_NEED_A_LOOK.isdisjoint(by_name) and self._replies.own_headers.isdisjoint(by_name)):
            first, stored = self._sort_out(first)
            self.has_body &= SENT_BY_THE_PROXY.isdisjoint(by_name)
        length = by_name.get(b"content-length")
        self.length = int(length) if length is not None and self.has_body else None
        self.first_headers, self._head = first, (status, stored, reason)
        if is_stream_type(by_name.get(b"content-type", b"")) and self.has_body:
            self._begin_stream(run, first, Answer(status, stored, b"", reason))

    def _begin_stream(self, run: Run, first: list[Header], head: Answer) -> None:
        kind, labeller = stream_type(head), None
        if kind == EVENTS:
            is_keyless_get = self.request.method == "GET" and not run.claim.key
            labeller = Labeller(run.claim.id, names_all=is_keyless_get)
            self.first_headers = _unmeasured(first)  # Ids will make it longer.
            head = replace(head, headers=_unmeasured(head.headers))
        if kind is not None:
            self.stream = StreamWriter(self._engine, run, head, labeller)

    def _sort_out(self, headers: list[Header]) -> tuple[list[Header], list[Header]]:
        """The headers for the request that started the job, and those for every other."""
        named = b",".join(value.lower() for name, value in headers if name.lower() == b"connection")
        # A handler may pass on the answer of another service that runs longrun.
        dropped = {*_HOP_BY_HOP, *self._replies.own_headers, *map(bytes.strip, named.split(b","))}
        first = [header for header in headers if header[0].lower() not in dropped]
        stored = [
            (name, from_the_root(self.request, value) if name.lower() in _LINKS else value)
            for name, value in first
            if name.lower() not in _FIRST_REQUEST_ONLY
        ]
        if cookies := [value for name, value in first if name.lower() == b"set-cookie"]:
            stored.append(sealed(self.request, cookies))
        return first, stored

    async def write(self, piece: bytes) -> None:
        self.size += len(piece)
        if self.stream is not None:
            return await self.stream.write(piece)
        if self.size > self._engine.largest_answer:
            raise ResultTooLarge(f"the answer is over {self._engine.largest_answer} bytes")
        if self._spool is None:
            self._spool = Spool(self.request.runtime)
        return await self._spool.write(piece)

    async def finish(self, run: Run, last: bytes = b"") -> None:
        """Store the answer. Whatever the app does from here on, it stands."""
        if self._head is None:
            raise RuntimeError("the app sent a body before its status and headers")
        size, (status, headers, reason) = self.size + len(last), self._head
        if self.stream is not None:
            answer = self.stream.finish(last)
        elif self.size:
            await self.write(last)
            assert self._spool is not None
            answer, self._spool = Answer(status, headers, await self._spool.finish(), reason), None
        else:
            answer = Answer(status, headers, last, reason)
        if self.length is not None and self.length != size:
            raise RuntimeError(f"the app declared {self.length} bytes and sent {size}")
        self.is_whole = True
        frees_key = bool(run.claim.key) and (
            status in STATUSES_THAT_FREE_A_KEY
            or (status in REDIRECTS and leads_to_the_same_request(self.request, answer))
            or self._route_frees_key(answer)
        )
        outcome = Outcome(COMPLETED if status < 400 else State.FAILED, answer, frees_key)
        await (self.on_answer or self._engine.end)(run.runtime, run, outcome)

    def _route_frees_key(self, answer: Answer) -> bool:
        frees_key = self._route.frees_key
        try:
            return frees_key is not None and bool(frees_key(HandlerAnswer(answer)))
        except Exception:
            logger.exception("frees_key failed on '%s', so the key stays used", self._route.name)
            return False


def _unmeasured(headers: Iterable[Header]) -> list[Header]:
    return [header for header in headers if header[0].lower() != b"content-length"]
