"""What a URL says: where the server is, how to reach it, and which risks are accepted."""

import socket
import ssl
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from redis.connection import parse_url

from longrun.core.errors import ConfigError, StoreMisconfigured

Address = tuple[str, int]  # A host and a port, or a socket's path and 0.

_OPTIONS = """host port path db virtual_host username password client_name connection_class
    allow_eviction allow_data_loss"""
# These tune redis-py's own client. longrun has its own timeouts, retries and encoding.
_IGNORED = """socket_timeout socket_connect_timeout socket_keepalive socket_read_size timeout
    retry_on_timeout retry_on_error health_check_interval max_connections protocol encoding
    encoding_errors decode_responses legacy_responses lib_name lib_version"""
_FOR_TLS = """ssl_cert_reqs ssl_check_hostname ssl_ca_certs ssl_ca_path ssl_ca_data ssl_certfile
    ssl_keyfile ssl_password ssl_min_version ssl_ciphers ssl_include_verify_flags
    ssl_exclude_verify_flags"""


class Endpoint:
    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self.is_cluster = scheme.endswith("+cluster")
        self._has_tls = scheme.startswith("rediss")
        self.options = options = _parse(scheme.removesuffix("+cluster"), rest)
        known = f"{_OPTIONS} {_IGNORED} {_FOR_TLS if self._has_tls else ''}".split()
        for name in options.keys() - known:
            shown = repr(name) if name.isidentifier() else "with a malformed name"
            meant = "rediss://" if name in _FOR_TLS.split() else get_close_matches(name, known, 1)
            hint = f": did you mean {''.join(meant)}?" if meant else ""
            raise ConfigError(f"the Redis URL has the unknown option {shown}{hint}")
        self.allows_data_loss = self._allows("allow_data_loss")
        self.allows_eviction = self._allows("allow_eviction") or self.allows_data_loss
        self.db = options.get("db") or options.get("virtual_host")
        if self.is_cluster and self.db:
            raise ConfigError("a Redis cluster has only database 0: use namespace= instead")
        self.seed: Address = (options.get("host", "localhost"), int(options.get("port", 6379)))
        if scheme == "unix":
            self.seed = (options["path"], 0)
        if self._has_tls:
            _tls_context(options)  # Each connection makes it anew, since certificates are renewed.

    def dial(self, address: Address, timeout: float) -> socket.socket:
        if not address[1]:
            with socket.socket(socket.AF_UNIX) as local:
                local.settimeout(timeout)
                local.connect(address[0])
                return local.dup()
        tls = self._has_tls and _tls_context(self.options)
        sock = socket.create_connection(address, timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        return tls.wrap_socket(sock, server_hostname=address[0]) if tls else sock

    def _allows(self, risk: str) -> bool:
        value = self.options.get(risk, "no").strip().lower()
        if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
            raise ConfigError(f"{risk} in the Redis URL must be true or false")
        return value in ("1", "true", "yes", "on")


def _parse(scheme: str, rest: str) -> dict[str, Any]:
    path = rest.partition("?")[0].partition("/")[2].strip("/")
    with suppress(ValueError):  # Its text may hold a piece of the password.
        if "#" not in rest and (path if scheme == "unix" else not path or path.isdecimal()):
            return parse_url(f"{scheme}://{rest}")  # type: ignore[no-untyped-call, no-any-return]
    raise ConfigError(
        "the Redis URL is malformed: write 'redis://user:password@host:6379/0' or "
        "'unix:///run/redis.sock', with special characters of the password percent-encoded"
    )


def _tls_context(options: dict[str, Any]) -> ssl.SSLContext:
    context, get = ssl.create_default_context(), options.get
    try:
        level = get(name := "ssl_cert_reqs", "required").upper().removeprefix("CERT_")
        mode = ssl.VerifyMode[f"CERT_{level}"]
        context.check_hostname = bool(mode and get("ssl_check_hostname", True))
        context.verify_mode = mode
        if any(authorities := [get("ssl_ca_certs"), get("ssl_ca_path"), get("ssl_ca_data")]):
            name = "ssl_ca_certs, ssl_ca_path or ssl_ca_data"
            context.load_verify_locations(*authorities)
        if certificate := get(name := "ssl_certfile"):
            context.load_cert_chain(certificate, get("ssl_keyfile"), get("ssl_password", ""))
        if ciphers := get(name := "ssl_ciphers"):
            context.set_ciphers(ciphers)
        context.minimum_version = get(name := "ssl_min_version", context.minimum_version)
        context.verify_flags |= sum(get("ssl_include_verify_flags", ()))
        context.verify_flags &= ~sum(get("ssl_exclude_verify_flags", ()))
    except (KeyError, OSError, ValueError) as error:
        raise StoreMisconfigured(f"the Redis URL has a wrong option {name}: {error}") from None
    return context
