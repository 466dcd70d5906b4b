from functools import partial

import pytest

from tests.http.harness.fixtures import *  # noqa: F403
from tests.http.harness.stacks import asgi_stack, wsgi_stack

STACKS = {
    "wsgi": wsgi_stack,
    "asyncio": partial(asgi_stack, "asyncio"),
    "trio": partial(asgi_stack, "trio"),
}


@pytest.fixture(params=STACKS)
def stack(request):
    return STACKS[request.param]
