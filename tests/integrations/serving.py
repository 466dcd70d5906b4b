"""An app under uvicorn on loopback, and the SDK's own client for it."""

import socket
import threading
from contextlib import asynccontextmanager, contextmanager

import httpx2
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.processes import eventually


@contextmanager
def served(app, **options):
    """The URL of `app`, which runs in a thread so that a test can look inside it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, **options))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def rest_client(url, token, headers=None, transport=None):
    signed_in = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.AsyncClient(
        base_url=url,
        headers=signed_in | (headers or {}),
        transport=transport,
        timeout=60,
        trust_env=False,
    )


@asynccontextmanager
async def mcp_client(url, token="acme-1", headers=None, transport=None, **options):
    async with (
        rest_client(url, token, headers, transport) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as client,
    ):
        yield client
