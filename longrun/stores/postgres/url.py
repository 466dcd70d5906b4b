"""From a database's URL, as any common library spells it, to libpq's parameters."""

import re
from urllib.parse import quote, unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from longrun.core.errors import StoreMisconfigured

_QUERY = re.compile(r"\?(?=\w+=|$)")
_PORTS = re.compile(r"[0-9]{0,5}(,[0-9]{0,5})*")
_HOST_AND_PORT = re.compile(r"\[?(.*?)\]?(?::([0-9]+))?")
_OTHER_NAMES = {"ssl": "sslmode", "database": "dbname"}
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# These tune the app's own driver, pool or ORM.
_NOT_FOR_LONGRUN = frozenset(
    "async_fallback atomic_requests command_timeout conn_health_checks conn_max_age "
    "connection_limit currentschema disable_server_side_cursors isolation_level "
    "max_cached_statement_lifetime pgbouncer pool pool_timeout prepare_threshold "
    "prepared_statement_cache_size schema server_side_binding statement_cache_size timeout".split()
)


def connection_parameters(url: str) -> dict[str, str]:
    """No error quotes the URL's values, since a stray character can move a password into any."""
    location, *query = _QUERY.split(url.partition("://")[2], maxsplit=1)
    # libpq would end a password at its first "@" or "/". SQLAlchemy and Django allow them there.
    credentials, at, place = location.rpartition("@")
    credentials = ":".join(quote(unquote(part), safe="") for part in credentials.split(":", 1))
    try:
        parsed = conninfo_to_dict(f"postgresql://{credentials}{at}{place}")
    except (psycopg.ProgrammingError, UnicodeError):
        parsed = None  # Raised outside the block, so that libpq's words are not its context.
    if parsed is None or "\0" in url:
        raise StoreMisconfigured(
            "the store's URL is malformed: write 'postgresql://user:password@host:5432/database', "
            "and percent-encode special characters"
        )
    parameters = {name: str(value) for name, value in parsed.items()} | _options("".join(query))
    if not _PORTS.fullmatch(parameters.get("port", "")):
        raise StoreMisconfigured("the port in the store's URL must be a number")
    return parameters


def _options(query: str) -> dict[str, str]:
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    options: dict[str, str] = {}
    hosts: list[tuple[str, str]] = []
    for pair in filter(None, query.split("&")):
        name, has_value, value = pair.partition("=")
        # A "+" is a space to SQLAlchemy, and itself to libpq. Only `options` needs spaces.
        value = unquote(value.replace("+", " ") if name == "options" else value)
        if name == "ssl":
            value = _SSL_MODES.get(value.lower(), value)
        name = _OTHER_NAMES.get(name, name)
        if name == "host" and (value.count(":") < 2 or "]" in value):
            match = _HOST_AND_PORT.fullmatch(value)  # SQLAlchemy's host=a:5432&host=b:5433
            hosts.append((match[1], match[2] or "") if match else (value, ""))
        elif name in known and has_value:
            options[name] = value
        elif name.lower() not in _NOT_FOR_LONGRUN:
            named = f" {name!r}" if has_value and "@" not in query else ""
            raise StoreMisconfigured(f"libpq does not know the option{named} in the store's URL")
    if hosts:
        options["host"] = ",".join(host for host, _ in hosts)
        if any(port for _, port in hosts):
            options["port"] = ",".join(port for _, port in hosts)
    return options
