"""Takes down a handler's answer, and decides what is stored and whether its key is used up."""

import logging
from collections.abc import Awaitable, Sequence

from msgspec import Struct

from longrun.core.errors import ResultTooLarge
from longrun.core.idempotency import STATUSES_THAT_FREE_A_KEY
from longrun.core.job_state import State
from longrun.core.record import Answer, Body, Header
from longrun.engine.engine import Engine
from longrun.engine.run import Run
from longrun.http.rate_limits import RATE_HEADERS
from longrun.http.redirects import REDIRECTS, only_moves_slashes
from longrun.http.request import Request
from longrun.http.routes import HandlerAnswer, Route
from longrun.runtime.spool import Spool

logger = logging.getLogger("longrun")

HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_FIRST_REQUEST_ONLY = RATE_HEADERS | {b"date", b"set-cookie", b"set-cookie2"}
# One stored answer must suit every reader, so the handler may not tailor it to the first.
_HIDDEN = frozenset({b"accept-encoding"})
_HIDDEN_ON_GET = _HIDDEN | {b"range", b"if-range", b"if-match", b"if-none-match"}
_HIDDEN_ON_GET |= {b"if-modified-since", b"if-unmodified-since"}


class Capture(Struct, eq=False):
    """An adapter calls `start`, `write` for each piece of the body, and `finish`."""

    _engine: Engine
    _request: Request
    _route: Route
    _body: Body
    _dropped: frozenset[bytes]
    _run: Run = None  # type: ignore[assignment]  # Set by `work`.

    _answer: Answer | None = None
    _spool: Spool | None = None
    first_headers: list[Header] | None = None  # For the request that started the job.
    length: int | None = None  # As the handler declared it.
    may_be_cut_short: bool = False  # Without a declared length, nothing would show it.
    size: int = 0
    is_whole: bool = False

    def work(self, run: Run) -> Awaitable[None]:
        self._run = run
        hidden = _HIDDEN_ON_GET if self._request.method in ("GET", "HEAD") else _HIDDEN
        return self._request.call_app(self._body, hidden, self)

    def start(self, status: int, headers: Sequence[Header], reason: str = "") -> None:
        dropped, first, stored, length = self._dropped, [], [], None
        for name, value in headers:
            known_as = name.lower()
            if known_as == b"content-length":
                length = int(value)
            elif known_as in dropped:
                if known_as == b"connection":  # It names more headers that are for one hop only.
                    named = {it.strip() for it in value.lower().split(b",")} - dropped
                    if named:
                        self._dropped = dropped | named
                        return self.start(status, headers, reason)
                continue
            header = (name if reason else known_as, value)
            first.append(header)
            if known_as not in _FIRST_REQUEST_ONLY and not known_as.startswith(b"access-control-"):
                stored.append(header)
        has_body = status not in (204, 304) and self._request.method != "HEAD"
        self.length = length if has_body else None
        self.may_be_cut_short = has_body and length is None
        self.first_headers = first
        self._answer = Answer(status, stored, b"", reason)
        return None

    async def write(self, piece: bytes) -> None:
        self.size += len(piece)
        if self.size > self._engine.settings.max_result_bytes:
            self._run.stop_as = State.TOO_LARGE
            raise ResultTooLarge(
                f"the answer is over {self._engine.settings.max_result_bytes} bytes"
            )
        if self._spool is None:
            self._spool = Spool(self._run.runtime)
        await self._spool.write(piece)

    async def finish(self, last: bytes = b"") -> None:
        """Store the answer. Whatever the app does from here on, it stands."""
        answer = self._answer
        if answer is None:
            raise RuntimeError("the app sent a body before its status and headers")
        if self._spool is None:
            answer.body = last
        else:
            await self.write(last)
            answer.body = await self._spool.finish()
        if self.length is not None and self.length != len(answer.body):
            raise RuntimeError(f"the app declared {self.length} bytes and sent {len(answer.body)}")
        self.is_whole = True
        frees_key = bool(self._run.record.key) and self._frees_key(answer)
        await self._engine.runner.answer(self._run, answer, frees_key)

    def _frees_key(self, answer: Answer) -> bool:
        if answer.status in STATUSES_THAT_FREE_A_KEY:
            return True
        if answer.status in REDIRECTS and only_moves_slashes(self._request, answer):
            return True
        try:
            return self._route.frees_key is not None and bool(
                self._route.frees_key(HandlerAnswer(answer))
            )
        except Exception:
            logger.exception(
                "frees_key failed on job %s, so its key stays used", self._run.record.id
            )
            return False
