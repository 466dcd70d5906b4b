"""From a store's URL to the store. No error repeats the URL, which may hold a password."""

import os
import re
from urllib.parse import parse_qsl, unquote

from longrun.core.errors import ConfigError, MissingExtra
from longrun.stores.memory import MemoryStore
from longrun.stores.protocol import Store

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+_]{0,31})://(.*)", re.DOTALL)
_POSTGRES = ("postgresql", "postgres", "pgsql", "postgis", "timescale", "timescalegis")
_CHOICES = (
    "'memory://', 'sqlite:///file.db', 'postgresql://host/database', "
    "'redis://host', 'redis+sentinel://host/service' or 'redis+cluster://host'"
)
# These tune the app's own connections, and say nothing of which file it is or how it is kept.
_HARMLESS_TO_SQLITE = re.compile(
    "mode=rwc?|(?:cache|cached_statements|charset|check_same_thread|detect_types|init_command"
    "|isolation_level|timeout|transaction_mode|uri)=.*",
    re.DOTALL,
)


def open_store(store: str | Store, *, create: bool = True) -> Store:
    """The store that a URL names. With `create=False`, its file or schema must exist already."""
    if isinstance(store, os.PathLike):
        raise ConfigError(f"store must be a URL, not a path: write 'sqlite:///{os.fspath(store)}'")
    if isinstance(store, Store):
        return store
    match = _URL.fullmatch(store.strip()) if isinstance(store, str) else None
    if match is None:
        raise ConfigError(f"store must be a store object, or a URL such as {_CHOICES}")
    scheme, rest = match[1].lower().replace("valkey", "redis"), match[2]
    location, _, query = rest.partition("?")
    if scheme == "memory":
        return _memory(location, query)
    if scheme in ("sqlite", "sqlite3", "sqlite+pysqlite", "sqlite+aiosqlite", "spatialite"):
        return _sqlite(location, query, create)
    if re.fullmatch(r"rediss?(\+cluster|\+sentinel)?|sentinel", scheme):
        return _redis(f"{scheme}://{rest}")
    if scheme in ("unix", "socket", "redis+socket"):
        return _redis(f"unix://{rest}")
    if scheme.partition("+")[0] in _POSTGRES:
        return _postgres(match[0], create)
    raise ConfigError(f"store has the unknown scheme {scheme!r}: use {_CHOICES}")


def _memory(location: str, query: str) -> Store:
    options = dict(parse_qsl(query, keep_blank_values=True))
    size = options.pop("max_bytes", None)
    if location.strip("/") or options:
        unknown = f", not {next(iter(options))!r}" if options else ""
        raise ConfigError(f"store 'memory://' takes no path, and only ?max_bytes=N{unknown}")
    if size is None:
        return MemoryStore()
    if not re.fullmatch(r"[0-9](_?[0-9]){0,17}", size.strip()):
        raise ConfigError(f"max_bytes in the store's URL must be a number of bytes, not {size!r}")
    return MemoryStore(int(size))


def _sqlite(location: str, query: str, create: bool) -> Store:
    if not location.startswith("/"):
        raise ConfigError("a SQLite store is 'sqlite:///relative.db' or 'sqlite:////absolute.db'")
    options = dict(parse_qsl(query))
    for name, value in options.items():
        if not _HARMLESS_TO_SQLITE.fullmatch(f"{name}={value}"):
            raise ConfigError(f"a SQLite store cannot follow the option {name!r} in its URL")
    from longrun.stores.sqlite import SQLiteStore

    path = unquote(location[1:]).removeprefix("file:" if "uri" in options else "")
    return SQLiteStore(path, create=create and options.get("mode") != "rw")


def _postgres(url: str, create: bool) -> Store:
    try:
        from longrun.stores.postgres import PostgresStore
    except ImportError as error:  # Not only a missing module: psycopg may find no libpq.
        raise MissingExtra("A PostgreSQL store", "postgres") from error
    return PostgresStore(url, create=create)


def _redis(url: str) -> Store:
    try:
        from longrun.stores.redis import RedisStore
    except ModuleNotFoundError as error:
        raise MissingExtra("A Redis store", "redis") from error
    return RedisStore(url)
