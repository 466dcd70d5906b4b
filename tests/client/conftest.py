"""Each test runs on both clients, through one blocking face."""

from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal

from longrun.client import AsyncClient, Client


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    with ExitStack() as stack:

        def make(*args, **options):
            if request.param == "blocking":
                return stack.enter_context(Client(*args, **options))
            portal = stack.enter_context(start_blocking_portal())
            client = stack.enter_context(
                portal.wrap_async_context_manager(AsyncClient(*args, **options))
            )

            def blocking(method):
                return lambda *args, **options: portal.call(partial(method, *args, **options))

            return SimpleNamespace(request=blocking(client.request), resume=blocking(client.resume))

        yield make
