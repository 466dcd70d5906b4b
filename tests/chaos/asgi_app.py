"""The service under chaos, on plain ASGI."""

import asyncio

from longrun.asgi import LongrunMiddleware
from tests.chaos import service


async def handle(scope, receive, send):
    if scope["type"] == "http":
        await asyncio.sleep(service.start(scope["query_string"].decode()))
        body = service.end()
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


app = LongrunMiddleware(handle, service.longrun)
