from contextlib import ExitStack
from functools import partial

import pytest

from longrun import Kind, Longrun, Route, bearer_token
from longrun.stores import MemoryStore
from tests.http.harness import TOKENS
from tests.http.harness.clock import WatchedClock
from tests.streams.stacks import Script, on_asgi, on_wsgi

STACKS = {"wsgi": on_wsgi, "asyncio": partial(on_asgi, "asyncio"), "trio": partial(on_asgi, "trio")}


@pytest.fixture(params=["wsgi", "asyncio"])
def stack(request):
    return STACKS[request.param]


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def clock():
    return WatchedClock()


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, store_url, script, clock):
    """Starts another worker on the same store."""
    store = MemoryStore() if store_url == "memory://" else store_url
    with ExitStack() as cleanup:

        def serve(kind=None, store=store, **settings):
            kind = kind or Kind("chat", cancellable=True)
            routes = [Route("/chat", kind), Route("/other", kind)]
            usual = {"identify": bearer_token(TOKENS), "clock": clock, "drain": 0}
            longrun = Longrun(store, routes=routes, **usual | settings)
            worker = cleanup.enter_context(stack(script, longrun))
            cleanup.callback(script.send, None)
            return worker

        yield serve


@pytest.fixture
def here(serve):
    return serve()


@pytest.fixture
def there(serve):
    return serve()
