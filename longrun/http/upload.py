"""Reads a request's whole body before its job starts, since the job may outlive the connection."""

import logging

from longrun.core.outcome import PIECE_BYTES, Body
from longrun.http.refusals import RETRY_WHEN_UNAVAILABLE, HttpError
from longrun.http.request import Request
from longrun.runtime.base import DeadlinePassed
from longrun.runtime.spool import Spool
from longrun.runtime.timers import Timers

logger = logging.getLogger("longrun")


async def read_body(request: Request, most: int, timers: Timers, deadline: float) -> Body:
    declared = request.header(b"content-length")
    length = int(declared.lstrip(b"0")[:30] or 0) if declared and declared.isdigit() else None
    if length is not None and length > most:
        raise _too_large(most)
    try:
        with request.runtime.until(timers, deadline):
            piece, more = await request.receive()
            body: Body = piece
            if more or len(body) > most or len(body) > PIECE_BYTES or timers.now() >= deadline:
                body = await _collect(request, piece, more, most, timers, deadline)
        if length is not None and len(body) < length:
            raise EOFError
    except DeadlinePassed:
        message = "The request's body took too long to arrive. Nothing was started: send it again."
        raise HttpError(408, "request_timeout", message) from None
    except EOFError as error:
        cause = str(error) or "The request's body was cut short."
        raise HttpError(
            400, "incomplete_body", f"{cause} Nothing was started: send it again."
        ) from None
    return body


async def _collect(
    request: Request, piece: bytes, more: bool, most: int, timers: Timers, deadline: float
) -> Body:
    spool = Spool(request.runtime)
    while True:
        if spool.size + len(piece) > most:
            raise _too_large(most)
        if timers.now() >= deadline:
            raise DeadlinePassed
        try:
            await spool.write(piece)
            if not more:
                return await spool.finish()
        except OSError:
            logger.exception("A request's body could not be written to a temporary file")
            message = "The service has no room for this request's body. Nothing was started."
            raise HttpError(
                503, "server_busy", message, retry_after=RETRY_WHEN_UNAVAILABLE
            ) from None
        piece, more = await request.receive()


def _too_large(most: int) -> HttpError:
    return HttpError(
        413, "request_too_large", f"The request's body is over {most} bytes. Send less."
    )
