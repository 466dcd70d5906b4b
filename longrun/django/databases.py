"""A store in the project's own database."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

from django.conf import settings
from django.core import mail
from msgspec.structs import replace

from longrun import ConfigError
from longrun.stores.protocol import Session, Store, Terms
from longrun.stores.urls import open_store

_PARAMETERS = {
    "NAME": "dbname",
    "USER": "user",
    "PASSWORD": "password",
    "HOST": "host",
    "PORT": "port",
}
# These tune Django's own connections, and libpq does not know them.
_OF_DJANGO = {"assume_role", "context", "cursor_factory", "isolation_level", "pool"}
_OF_DJANGO |= {"prepare_threshold", "server_side_binding"}


def database(alias: str = "default") -> Store:
    """A store in the PostgreSQL database `DATABASES[alias]`, with connections of its own.

    Under Django's test runner it is a memory store.
    """
    if alias not in settings.DATABASES:
        known = ", ".join(map(repr, settings.DATABASES))
        raise ConfigError(f"DATABASES has no alias {alias!r}: use one of {known}")
    own = settings.DATABASES[alias]
    engine, options = own.get("ENGINE", ""), own.get("OPTIONS", {})
    if not any(it in engine for it in ("postg", "psql", "timescale")):
        raise ConfigError(
            f"database() needs PostgreSQL, and DATABASES[{alias!r}] has the engine {engine!r}: "
            "give Longrun a URL instead, such as 'sqlite:///longrun.db'"
        )
    if _is_testing():
        return open_store("memory://")
    parameters = {name: it for name, it in options.items() if name not in _OF_DJANGO}
    parameters |= {name: own[setting] for setting, name in _PARAMETERS.items() if own.get(setting)}
    if role := options.get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        parameters["options"] = f"{parameters.get('options', '')} -c role={escaped}".strip()
    given = {name: it for name, it in parameters.items() if it is not None}
    return _UntilTestsBegin(open_store(f"postgresql://?{urlencode(given, quote_via=quote)}"))


def _is_testing() -> bool:
    """A test runner does both as it begins. A site's own mail backend may do the first."""
    return "outbox" in vars(mail) and "testserver" in settings.ALLOWED_HOSTS


class _UntilTestsBegin:
    """A runner imports much of a project before it says that it is one, so each step asks."""

    def __init__(self, real: Store) -> None:
        self._stores = (real, open_store("memory://"))
        self._has_seen_tests = False  # For good, since jobs drain after the runner has gone.

    def open(self, terms: Terms) -> Session:
        real, for_tests = (it.open(terms) for it in self._stores)

        def close() -> None:
            real.close()
            for_tests.close()

        parts: dict[str, Any] = {
            name: _Either(getattr(real, name), getattr(for_tests, name), self._is_for_tests)
            for name in ("jobs", "news", "buckets", "slots")
        }
        return replace(real, close=close, **parts)

    def _is_for_tests(self) -> bool:
        self._has_seen_tests = self._has_seen_tests or _is_testing()
        return self._has_seen_tests


class _Either:
    def __init__(self, real: object, for_tests: object, is_for_tests: Callable[[], bool]) -> None:
        self._parts = (real, for_tests)
        self._is_for_tests = is_for_tests

    def __getattr__(self, name: str) -> Any:
        steps = [getattr(it, name) for it in self._parts]

        def step(*args: Any, **kwargs: Any) -> Any:
            return steps[self._is_for_tests()](*args, **kwargs)

        setattr(self, name, step)
        return step
