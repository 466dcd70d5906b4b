"""Django's test cases, with longrun in the way of their requests and an empty store for each."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import django.test

from longrun import ConfigError, Longrun
from longrun.django.applications import project_middleware
from longrun.django.client import reroute
from longrun.testing import isolated
from longrun.wsgi import LongrunMiddleware

C = TypeVar("C")


def project_longrun() -> Longrun:
    for middleware in project_middleware():
        found: Longrun = middleware.longrun
        return found
    raise ConfigError(
        "no application has longrun: have WSGI_APPLICATION name one from "
        "longrun.django.get_wsgi_application(lr), or set longrun = lr on the test case"
    )


def through_longrun(client: C, lr: Longrun | None = None) -> C:
    """Send a test client's requests through longrun, by default the project's. DRF's will do."""
    return reroute(client, lr or project_longrun())


@contextmanager
def serving_through(server_thread: Any, lr: Longrun) -> Iterator[None]:
    """A live server makes its own application, and never loads the project's."""
    server = server_thread.httpd
    app = server.get_app()
    server.set_app(LongrunMiddleware(app, lr))
    try:
        yield
    finally:
        server.set_app(app)


class _ThroughLongrun(django.test.SimpleTestCase):  # type: ignore[misc]
    longrun: Longrun | None = None  # By default, the project's.

    @classmethod
    def setUpClass(cls) -> None:
        cls.enterClassContext(isolated(cls.longrun or project_longrun()))
        super().setUpClass()

    def run(self, result: Any = None) -> Any:
        """Here, so that a `setUp` need not call its parent's."""
        with ExitStack() as stack:
            self._begin(stack, self.longrun or project_longrun())
            return super().run(result)

    def _begin(self, stack: ExitStack, lr: Longrun) -> None:
        stack.enter_context(isolated(lr))
        if hasattr(self, "client"):  # A skipped test has none.
            reroute(self.client, lr)

    def __setattr__(self, name: str, value: Any) -> None:
        """A `setUp` often makes a client of its own."""
        if name == "client" and isinstance(value, django.test.Client):
            through_longrun(value, self.longrun)
        super().__setattr__(name, value)


class TestCase(_ThroughLongrun, django.test.TestCase):  # type: ignore[misc]
    """A job shares the test's transaction, and so its database connection."""


class TransactionTestCase(_ThroughLongrun, django.test.TransactionTestCase):  # type: ignore[misc]
    """A job has a connection of its own, as in production."""


class LiveServerTestCase(_ThroughLongrun, django.test.LiveServerTestCase):  # type: ignore[misc]
    """Its server has longrun too."""

    def _begin(self, stack: ExitStack, lr: Longrun) -> None:
        super()._begin(stack, lr)
        stack.enter_context(serving_through(self.server_thread, lr))
