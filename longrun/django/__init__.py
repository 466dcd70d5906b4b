"""longrun for Django: the applications, the site's own logins and database, and test cases."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from longrun import MissingExtra

if find_spec("django") is None:
    raise MissingExtra("longrun.django", "django")

from longrun.django.applications import get_asgi_application, get_wsgi_application
from longrun.django.callers import drf_user, session_user
from longrun.django.databases import database

if TYPE_CHECKING:
    from longrun.django.testing import (
        LiveServerTestCase,
        TestCase,
        TransactionTestCase,
        through_longrun,
    )

__all__ = [
    "LiveServerTestCase",
    "TestCase",
    "TransactionTestCase",
    "database",
    "drf_user",
    "get_asgi_application",
    "get_wsgi_application",
    "session_user",
    "through_longrun",
]


def __getattr__(name: str) -> Any:
    """A server has no need to load `django.test`."""
    if name in __all__:
        return getattr(import_module("longrun.django.testing"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
