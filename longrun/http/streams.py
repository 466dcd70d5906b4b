"""What the reader of a stream is sent: from where, with what between, and how it ends."""

import math
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, aclosing, contextmanager

from longrun.core.errors import StreamCut
from longrun.core.job_state import COMPLETED, INTERRUPTED, RUNNING, WHY_NO_ANSWER
from longrun.core.outcome import Header
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.http.cookies import split_off_cookies
from longrun.http.event_blocks import Block, Splitter, id_of, is_event
from longrun.http.event_ids import error_event, place_of
from longrun.http.following import Follower
from longrun.http.job_replies import JobReplies
from longrun.http.refusals import event_not_found
from longrun.http.reply import NO_STORE, Reply
from longrun.http.request import Request
from longrun.http.settings import LONGEST_BLOCKING_WAIT, Wait
from longrun.http.stream_types import EVENTS, stream_type
from longrun.runtime.base import Signal

_HEARTBEAT_EVERY = 15.0
_HEARTBEAT = b":\n"  # With no blank line, of which some clients would make an event.
# A reader on the job's own worker is ahead of the store, but not by this much.
_LONGEST_LAG = 1.0


def last_event_id(request: Request) -> bytes:
    return (request.header(b"last-event-id") or b"").strip(b" \t")


class Streams:
    def __init__(self, engine: Engine, replies: JobReplies, follower: Follower, wait: Wait) -> None:
        self._engine = engine
        self._replies = replies
        self._follower = follower
        self._longest_blocking = max(wait.blocking, LONGEST_BLOCKING_WAIT)

    async def reply(
        self, request: Request, job: Snapshot, first_headers: list[Header] | None = None
    ) -> Reply | None:
        """The stream of a job that has its head, or `None` where the ordinary answer is due.

        Args:
            first_headers: For the request that started the job.
        """
        head, after = job.head or job.answer, last_event_id(request)
        kind, is_starter = stream_type(head), first_headers is not None
        if after and head is not None and kind != EVENTS:
            raise event_not_found()
        if head is None or kind is None or (job.state is COMPLETED and not after):
            return None
        if kind != EVENTS and job.state is not RUNNING and not is_starter:
            return None  # It broke. An error says more than a cut would.

        id_header = (self._replies.id_header, job.claim.id.encode())
        offset = await self._offset_after(request, job, after) if after else 0
        if offset is None:
            return Reply(204, [id_header, NO_STORE], b"")
        body = self._body(request, job, offset, kind == EVENTS, is_starter)
        stored, cookies = split_off_cookies(job.claim, head.headers)
        reply = Reply(head.status, [*(first_headers or stored), id_header], body, head.reason)
        reply.sealed = None if after else cookies  # Whoever has had an event has had the headers.
        reply.set_header(b"x-accel-buffering", b"no")
        reply.set_header(b"content-location", self._replies.url_of(request, job).encode())
        if after or job.state is not RUNNING:
            reply.set_header(*NO_STORE)
        return reply

    async def _offset_after(self, request: Request, job: Snapshot, event_id: bytes) -> int | None:
        """Where to go on after an event, or `None` if it was the last."""
        if place := place_of(event_id):
            if place.job_id != job.claim.id:
                raise event_not_found()
            offset = place.offset
        else:
            offset = await self._search(request, job, 0, lambda it: id_of(it) == event_id)
            if offset is None and job.state is not INTERRUPTED:
                raise event_not_found()
            if offset is None:  # It may have died with its worker, which leaves only the error.
                return self._engine.largest_answer
        if offset is not None and job.state is COMPLETED:
            return offset if await self._search(request, job, offset, is_event) else None
        return offset

    async def _search(
        self, request: Request, job: Snapshot, offset: int, is_wanted: Callable[[Block], bool]
    ) -> int | None:
        """The end of the first such block, among those that the job has made by now."""
        real, splitter = self._engine.clock.real, Splitter()
        tail = self._engine.tail(request.runtime, job, offset, (real, _LONGEST_LAG), Signal())
        give_up_at = math.inf
        async with aclosing(tail.pieces()) as pieces:
            async for piece in pieces:
                offset += len(piece)
                blocks = splitter.split(piece)
                for at, block in enumerate(blocks, 1):
                    if is_wanted(block):
                        return offset - splitter.held - sum(len(b"".join(it)) for it in blocks[at:])
                if tail.has_caught_up:
                    give_up_at = min(give_up_at, real.now() + _LONGEST_LAG)
                if not piece or real.now() >= give_up_at:
                    break
                await request.runtime.let_others_run()
        if tail.outage is not None:
            raise tail.outage
        return None

    async def _body(
        self, request: Request, job: Snapshot, offset: int, has_events: bool, is_starter: bool
    ) -> AsyncGenerator[bytes, None]:
        quiet, leave = (self._engine.clock.waits, _HEARTBEAT_EVERY), Signal()
        tail = self._engine.tail(request.runtime, job, offset, quiet, leave)
        with self._reading(request, job, is_starter, leave) as hung_up:
            yield b""  # Some servers send the headers only with a piece.
            try:
                async with aclosing(tail.pieces()) as pieces:
                    async for piece in pieces:
                        if piece or (has_events and tail.has_caught_up):
                            yield piece or _HEARTBEAT
            except StreamCut:
                if hung_up.is_set:
                    return
                raise
        job = tail.job
        if job.state is not COMPLETED:
            if not has_events:
                raise StreamCut(f"Job {job.claim.id} broke off. {WHY_NO_ANSWER[job.state]}")
            yield error_event(job.claim.id, self._replies.error_body(job))

    @contextmanager
    def _reading(
        self, request: Request, job: Snapshot, is_starter: bool, leave: Signal
    ) -> Iterator[Signal]:
        """Sets `leave` when the reader has gone, or has had its share of a server's thread."""
        runtime, timers, hung_up = request.runtime, self._engine.clock.waits, Signal()

        async def listen() -> None:
            await request.notice_hang_up(hung_up)
            if hung_up.is_set:
                leave.set()

        with ExitStack() as stack:
            stay = self._longest_blocking if request.waits_block_others else math.inf
            if not is_starter:
                stay = stack.enter_context(self._follower.hold(request, job, stay))
            if stay < math.inf:
                since = request.seen_at if request.waits_block_others else timers.now()
                stack.callback(timers.cancel, timers.call_at(since + stay, leave.set))
            if runtime.suspends:
                stack.callback(runtime.spawn(listen()).cancel)
            yield hung_up
