"""For pytest-django: put `pytest_plugins = ["longrun.django.fixtures"]` in the top conftest.py."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from longrun import Longrun
from longrun.django.testing import project_longrun, serving_through, through_longrun
from longrun.testing import isolated


@pytest.fixture(autouse=True)
def isolated_longrun(request: pytest.FixtureRequest) -> Iterator[Longrun]:
    """The project's `Longrun` on an empty store, and in the way of the test's requests."""
    used, lr = set(request.fixturenames), project_longrun()
    for name in used & {"db", "transactional_db"}:  # Jobs must end before their database does.
        request.getfixturevalue(name)
    with isolated(lr), ExitStack() as stack:
        for name in used & {"client", "admin_client"}:
            through_longrun(request.getfixturevalue(name), lr)
        if "live_server" in used:
            stack.enter_context(serving_through(request.getfixturevalue("live_server").thread, lr))
        yield lr
