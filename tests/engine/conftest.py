"""The sync and async classes behind one blocking face, so that each test is written once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal

from longrun import AsyncJobs, AsyncLimiter, Jobs, Limiter
from tests.http.harness.clock import WatchedClock

ASYNC_TWIN = {Jobs: AsyncJobs, Limiter: AsyncLimiter}


class OnLoop:
    def __init__(self, portal, service):
        self._portal = portal
        self.service = service

    def __getattr__(self, name):
        method = getattr(self.service, name)
        return lambda *args, **kwargs: self._portal.call(partial(method, *args, **kwargs))


@pytest.fixture(params=["threads", "asyncio", "trio"])
def runtime(request):
    return request.param


@pytest.fixture
def clock():
    return WatchedClock()


@pytest.fixture
def gate():
    """What slow work waits for. It opens at the end of the test, if not before."""
    return threading.Event()


@pytest.fixture
def later():
    threads = ThreadPoolExecutor(8)
    yield threads.submit
    threads.shutdown(wait=False)


@pytest.fixture
def make(runtime, store_url, clock, gate):
    with ExitStack() as cleanup:
        on_loop = runtime != "threads"
        portal = cleanup.enter_context(start_blocking_portal(runtime)) if on_loop else None

        def make(service_class, store=store_url, **settings):
            settings = {"clock": clock, **settings}
            if on_loop:
                service = ASYNC_TWIN[service_class](store, **settings)
                made = OnLoop(
                    portal, cleanup.enter_context(portal.wrap_async_context_manager(service))
                )
            else:
                made = cleanup.enter_context(service_class(store, **settings))
            cleanup.callback(gate.set)
            return made

        yield make


@pytest.fixture
def jobs(make):
    return make(Jobs)


@pytest.fixture
def limiter(make):
    return make(Limiter)
