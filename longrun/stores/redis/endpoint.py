"""What a URL says: where the server is, how to reach it, and which risks are accepted."""

import re
import socket
import ssl
from contextlib import suppress
from copy import copy
from typing import Any, Self
from urllib.parse import unquote

from redis.connection import parse_url

from longrun.core.errors import ConfigError, StoreMisconfigured
from longrun.stores.redis.sentinel_url import addresses_in, as_plain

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
_FOR_SENTINEL = "sentinels master_name is_master sentinel_username sentinel_password sentinel_ssl"


class Endpoint:
    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self.is_cluster = scheme.endswith("+cluster")
        # django-redis has the service in the host's place, where letter case counts.
        service, hosts = unquote(re.split("[/?]", rest)[0].rpartition("@")[2]), ""
        if scheme.endswith("sentinel"):
            service, (rest, hosts) = "", as_plain(scheme, rest)
        self._has_tls = scheme.startswith("rediss")
        self.options = options = _parse(scheme.partition("+")[0].replace("sentinel", "redis"), rest)
        hosts = hosts or options.get("sentinels", "")
        self.sentinels = addresses_in(hosts) if hosts or scheme.endswith("sentinel") else []
        self.service: str = options.get("master_name", service)
        if (stray := options.keys() & _FOR_SENTINEL.split()) and (self.is_cluster or not hosts):
            raise ConfigError(
                f"the Redis URL has {min(stray)}, which is for Sentinel: use redis+sentinel://, "
                "or redis://service/0?sentinels=host1:26379,host2:26379"
            )
        self._tls = {name: options[name] for name in _FOR_TLS.split() if name in options}
        for name in options.keys() - stray - {*_OPTIONS.split(), *_IGNORED.split(), *self._tls}:
            shown = repr(name) if name.isidentifier() else "with a malformed name"
            raise ConfigError(f"the Redis URL has the unknown option {shown}")
        self.allows_data_loss = self._is_on("allow_data_loss")
        self.allows_eviction = self._is_on("allow_eviction") or self.allows_data_loss
        self.db = options.get("db") or options.get("virtual_host")
        if self.is_cluster and self.db:
            raise ConfigError("a Redis cluster has only database 0: use namespace= instead")
        self.seed: Address = (options.get("host", "localhost"), int(options.get("port", 6379)))
        if scheme == "unix":
            self.seed = (options["path"], 0)
        if self._tls and not self._has_tls:
            raise ConfigError(f"the Redis URL has {', '.join(self._tls)} but no TLS: use rediss://")
        if self._tls:
            self._tls_context()  # Each connection makes its own, since certificates are renewed.

    def for_sentinels(self) -> Self:
        """They have a login of their own, and no databases."""
        other, get = copy(self), self.options.get
        other.options = {name: get(f"sentinel_{name}", "") for name in ("username", "password")}
        other.db = None
        other._has_tls = self._is_on("sentinel_ssl", by_default=self._has_tls)
        return other

    def dial(self, address: Address, timeout: float) -> socket.socket:
        if not address[1]:
            with socket.socket(socket.AF_UNIX) as local:
                local.settimeout(timeout)
                local.connect(address[0])
                return local.dup()
        tls = self._has_tls and self._tls_context()
        sock = socket.create_connection(address, timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        return tls.wrap_socket(sock, server_hostname=address[0]) if tls else sock

    def _tls_context(self) -> ssl.SSLContext:
        context, get = ssl.create_default_context(), self._tls.get
        try:
            level = get("ssl_cert_reqs", "required").upper().removeprefix("CERT_")
            context.check_hostname = level != "NONE" and get("ssl_check_hostname", True)
            context.verify_mode = ssl.VerifyMode[f"CERT_{level}"]
            context.verify_flags |= sum(get("ssl_include_verify_flags", ()))
            context.verify_flags &= ~sum(get("ssl_exclude_verify_flags", ()))
            context.minimum_version = get("ssl_min_version", context.minimum_version)
            if any(authorities := [get("ssl_ca_certs"), get("ssl_ca_path"), get("ssl_ca_data")]):
                context.load_verify_locations(*authorities)
            if certificate := get("ssl_certfile"):
                context.load_cert_chain(certificate, get("ssl_keyfile"), get("ssl_password", ""))
            if ciphers := get("ssl_ciphers"):
                context.set_ciphers(ciphers)
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise StoreMisconfigured(
                f"the Redis URL has a wrong option among {', '.join(self._tls)}: {error}"
            ) from None
        return context

    def _is_on(self, option: str, *, by_default: bool = False) -> bool:
        value = self.options.get(option, str(by_default)).strip().lower()
        if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
            raise ConfigError(f"{option} in the Redis URL must be true or false")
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
