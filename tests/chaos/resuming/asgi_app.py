"""The resumable service on plain ASGI."""

import asyncio

from longrun import astep
from longrun.asgi import LongrunMiddleware
from tests.chaos.resuming import service


async def work(name, seconds):
    result = service.work(name)
    await asyncio.sleep(seconds)
    return result


async def handle(scope, receive, send):
    if scope["type"] == "http":
        steps = service.begin(scope["query_string"].decode())
        body = service.answer(
            [await astep(name, work, name, seconds, repeatable=it) for name, seconds, it in steps]
        )
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


app = LongrunMiddleware(handle, service.longrun)
