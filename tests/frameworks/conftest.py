from contextlib import ExitStack

import pytest

from tests.frameworks.serving import serve_on


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup):
    return lambda app, longrun: serve_on(cleanup, app, longrun)
