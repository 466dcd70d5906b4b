"""A store in the project's own database."""

from urllib.parse import quote, urlencode

from django.conf import settings

from longrun import ConfigError
from longrun.stores.protocol import Store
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
    """A store in the PostgreSQL database `DATABASES[alias]`, with connections of its own."""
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
    parameters = {name: it for name, it in options.items() if name not in _OF_DJANGO}
    parameters |= {name: own[setting] for setting, name in _PARAMETERS.items() if own.get(setting)}
    if role := options.get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        parameters["options"] = f"{parameters.get('options', '')} -c role={escaped}".strip()
    given = {name: it for name, it in parameters.items() if it is not None}
    return open_store(f"postgresql://?{urlencode(given, quote_via=quote)}")
