"""The contract's own tests, with a real framework and a real server between."""

from contextlib import ExitStack, contextmanager

import pytest

from tests.http.harness import over_http
from tests.http.harness.fixtures import *  # noqa: F403
from tests.stacks import servers
from tests.stacks.contract import frameworks


class WsgiSwitch:
    """Lets one server serve each test's own app in turn."""

    app = None

    def __call__(self, environ, start_response):
        return self.app(environ, start_response)


class AsgiSwitch:
    app = None

    async def __call__(self, scope, receive, send):
        await self.app(scope, receive, send)


PAIRS = {
    "fastapi-uvicorn": (frameworks.on_fastapi, servers.on_uvicorn, AsgiSwitch),
    "starlette-trio": (frameworks.on_starlette, servers.on_hypercorn_trio, AsgiSwitch),
    "litestar-granian": (frameworks.on_litestar, servers.on_granian, AsgiSwitch),
    "django-uvicorn": (frameworks.on_django_asgi, servers.on_uvicorn, AsgiSwitch),
    "django-gthread": (frameworks.on_django_wsgi, servers.on_gunicorn_gthread, WsgiSwitch),
    "flask-waitress": (frameworks.on_flask, servers.on_waitress, WsgiSwitch),
}


@pytest.fixture
def store_url():
    return "memory://"


@pytest.fixture(scope="package")
def free_servers():
    """By pair, the servers that no test is using; and the stack that stops them all."""
    with ExitStack() as stopping:
        yield {name: [] for name in PAIRS}, stopping


@pytest.fixture(params=PAIRS)
def stack(request, free_servers):
    framework, server, switch_type = PAIRS[request.param]
    free, stopping = free_servers[0][request.param], free_servers[1]

    @contextmanager
    def stack(app, longrun):
        if not free:
            switch = switch_type()
            free.append((switch, stopping.enter_context(server(switch))))
        switch, port = free.pop()
        switch.app = framework(app, longrun)
        try:
            yield over_http(port)
        finally:
            longrun.close()
            free.append((switch, port))

    return stack
