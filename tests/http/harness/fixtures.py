"""What a `conftest.py` imports to run the contract's tests. It adds a fixture `stack`."""

from contextlib import ExitStack

import pytest

from longrun import Kind, Longrun, Route, bearer_token
from tests.http.harness.api import TOKENS, Api
from tests.http.harness.app import App
from tests.http.harness.clock import WatchedClock

__all__ = ["api", "app", "clock", "serve"]


@pytest.fixture
def app():
    return App()


@pytest.fixture
def clock():
    return WatchedClock()


@pytest.fixture
def serve(stack, store_url, app, clock):
    """Serve the app under these settings of `Longrun`. `kind` is that of the usual routes."""
    with ExitStack() as cleanup:

        def serve(kind=None, store=store_url, **settings):
            kind = kind or Kind("export")
            usual = {
                "identify": bearer_token(TOKENS),
                "routes": [Route("POST /exports", kind), Route("/reports/*", kind)],
                "clock": clock,
            }
            longrun = Longrun(store, **usual | settings)
            api = Api(longrun, cleanup.enter_context(stack(app, longrun)))
            cleanup.callback(api.close)
            cleanup.callback(app.release)
            return api

        yield serve


@pytest.fixture
def api(serve):
    return serve()
