"""From a database's URL, as any common library spells it, to libpq's parameters."""

import os
import re
from urllib.parse import quote, unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from longrun.core.errors import StoreMisconfigured

_QUERY = re.compile(r"\?(?=\w+=|$)")
_PORT = re.compile("[0-9]{0,5}")
_HOST_AND_PORT = re.compile(r"([^:/]+|\[.+\]):([0-9]+)")
_SOCKET = re.compile(r"(.+)/\.s\.PGSQL\.([0-9]+)")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_SPELLINGS = {
    **dict.fromkeys(("true", "1", "no-verify"), "require"),
    **dict.fromkeys(("false", "0"), "disable"),
}
# These tune the app's own driver, pool or ORM, or label its provider.
_NOT_FOR_LONGRUN = re.compile(
    "async_fallback|atomic_requests|(command_|pool_)?timeout|conn_health_checks|conn_max_age"
    "|connection_limit|(current)?schema|disable_server_side_cursors|isolation_level|pgbouncer|pool"
    "|max_cached_statement_lifetime|prepare_threshold|(prepared_)?statement_cache_size"
    "|server_side_binding|charset|direct_tls|encoding|search_path|socket_timeout|sslaccept|supa"
    "|workaround",
    re.IGNORECASE,
)


def connection_parameters(url: str) -> dict[str, str]:
    """No error quotes the URL's values, since a stray character can move a password into any."""
    location, *query = _QUERY.split(url.partition("://")[2], maxsplit=1)
    try:
        parameters = _location(location) | _options("".join(query))
        is_malformed = b"\0" in "".join([url, *parameters.values()]).encode()
    except (psycopg.ProgrammingError, UnicodeError):
        is_malformed = True  # Raised outside the block, so that libpq's words are not its context.
    if is_malformed:
        raise StoreMisconfigured(
            "the store's URL is malformed: write 'postgresql://user:password@host:5432/database', "
            "and percent-encode special characters"
        )
    ports = parameters.get("port", "").split(",")
    if not all(_PORT.fullmatch(port) and int(port or 0) < 65536 for port in ports):
        raise StoreMisconfigured("the port in the store's URL must be a number up to 65535")
    return parameters


def _location(location: str) -> dict[str, str]:
    # libpq would end a password at its first "@" or "/". SQLAlchemy and Django allow them there.
    credentials, at, place = location.rpartition("@")
    credentials = ":".join(quote(unquote(part), safe="") for part in credentials.split(":", 1))
    parsed = conninfo_to_dict(f"postgresql://{credentials}{at}{place}")
    return {name: str(value) for name, value in parsed.items()}


def _options(query: str) -> dict[str, str]:
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    options: dict[str, str] = {}
    hosts: list[tuple[str, str]] = []
    ssl_modes: list[str] = []
    for pair in filter(None, query.split("&")):
        name, has_value, value = pair.partition("=")
        # A "+" is a space to SQLAlchemy, and itself to libpq. Only `options` needs spaces.
        value = unquote(value.replace("+", " ") if name == "options" else value)
        if name in ("ssl", "sslmode") and has_value:
            ssl_modes.append(_SSL_SPELLINGS.get(value.lower(), value))
        elif (name, value) == ("sslaccept", "strict"):  # Prisma's.
            ssl_modes.append("verify-full")
            options.setdefault("sslrootcert", os.environ.get("PGSSLROOTCERT", "system"))
        elif name == "unix_sock":  # pg8000's.
            match = _SOCKET.fullmatch(value)
            hosts.append((match[1], match[2]) if match else (value, ""))
        elif name == "host":  # SQLAlchemy's host=a:5432&host=b:5433.
            for host in value.split(","):
                match = _HOST_AND_PORT.fullmatch(host)
                hosts.append((match[1].strip("[]"), match[2]) if match else (host, ""))
        elif name in known and has_value:
            options[name] = value
        elif not _NOT_FOR_LONGRUN.fullmatch(name):
            named = f" {name!r}" if has_value and "@" not in query else ""
            raise StoreMisconfigured(f"libpq does not know the option{named} in the store's URL")
    if ssl_modes:
        options["sslmode"] = max(ssl_modes, key=_strictness)
    if hosts:
        options["host"] = ",".join(host for host, _ in hosts)
        if any(port for _, port in hosts):
            options["port"] = ",".join(port for _, port in hosts)
    return options


def _strictness(mode: str) -> int:
    """A mistyped mode outranks all, so that libpq gets to refuse it."""
    return _SSL_MODES.index(mode) if mode in _SSL_MODES else len(_SSL_MODES)
