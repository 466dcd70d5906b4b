"""Where a server is and how to log in. redis-py makes each connection."""

from typing import Any

import redis
from redis.connection import parse_url

from longrun.core.errors import ConfigError, StoreMisconfigured, StoreUnavailable
from longrun.stores.lanes import NotSent, StoreTimedOut

Address = tuple[str, int]

_OPTIONS = {"db", "username", "password", "client_name", "host", "port", "connection_class"}
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


class NoGreeting(StoreTimedOut):
    may_have_landed = False


class Endpoint:
    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self.is_cluster = scheme.endswith("+cluster")
        try:
            options: dict[str, Any] = parse_url(f"{scheme.removesuffix('+cluster')}://{rest}")  # type: ignore[no-untyped-call]
        except ValueError:
            options = {"": ""}
        path = rest.partition("?")[0].partition("/")[2].strip("/")
        if "" in options or "#" in rest or (path and not path.isdecimal()):
            # Any piece of it may be a piece of the password.
            raise ConfigError(
                "the Redis URL is malformed: write 'redis://user:password@host:6379/0', "
                "with special characters of the password percent-encoded"
            )
        allow_eviction = options.pop("allow_eviction", "no").strip().lower()
        if allow_eviction not in _YES + _NO:
            raise ConfigError("allow_eviction in the Redis URL must be true or false")
        self.allows_eviction = allow_eviction in _YES
        known = "db, username, password, client_name, allow_eviction and, for rediss://, ssl_*"
        for name in options.keys() - _OPTIONS:
            if not (name.startswith("ssl_") and "connection_class" in options):
                shown = repr(name) if name.isidentifier() else "a malformed name"
                raise ConfigError(f"the Redis URL has the unknown option {shown}: it takes {known}")
        if self.is_cluster and options.get("db"):
            raise ConfigError("a Redis cluster has only database 0: use namespace= instead")
        self.seed: Address = (options.pop("host", "localhost"), int(options.pop("port", 6379)))
        self._connection_class = options.pop("connection_class", redis.Connection)
        self._options = options
        try:
            self._unconnected(self.seed, 1.0)
        except (TypeError, ValueError, redis.RedisError) as error:
            raise ConfigError(f"the Redis URL has a wrong option: {error}") from None

    def connect(self, address: Address, timeout: float, *, holds_keys: bool = False) -> Any:
        """A connection that has logged in. One for jobs also checks that no key can be evicted."""
        connection = self._unconnected(address, timeout)
        try:
            connection.connect()
            connection.send_command(*(("INFO", "memory") if holds_keys else ("PING",)))
            greeting = connection.read_response()
            if holds_keys and not self.allows_eviction:
                _refuse_eviction(address, greeting.decode())
        except BaseException as error:
            connection.disconnect()
            if isinstance(error, redis.RedisError | OSError | ValueError) and not isinstance(
                error, StoreUnavailable
            ):
                raise _explain(address, error) from None
            raise
        return connection

    def _unconnected(self, address: Address, timeout: float) -> Any:
        return self._connection_class(
            host=address[0],
            port=address[1],
            protocol=2,
            socket_keepalive=True,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            **self._options,
        )


def describe(address: Address) -> str:
    return f"Redis at {address[0]}:{address[1]}"


def _refuse_eviction(address: Address, info: str) -> None:
    policy = info.partition("maxmemory_policy:")[2].partition("\r")[0]
    if policy not in ("noeviction", ""):
        raise StoreMisconfigured(
            f"{describe(address)} has maxmemory-policy {policy}, so it may evict an idempotency "
            "key, and that work would run twice: set maxmemory-policy noeviction, or accept the "
            "risk with ?allow_eviction=true in the URL"
        )


def _explain(address: Address, error: Exception) -> StoreUnavailable:
    server = describe(address)
    if isinstance(error, redis.AuthenticationError):
        return StoreMisconfigured(
            f"{server} refused authentication: the URL's password or user is wrong or missing"
        )
    if isinstance(error, redis.TimeoutError):
        return NoGreeting(f"{server} does not answer")
    is_refusal = isinstance(error, redis.ResponseError) and not str(error).startswith("BUSY")
    if is_refusal or "CERTIFICATE_VERIFY_FAILED" in str(error):
        return StoreMisconfigured(f"{server} cannot be used: {error}")
    return NotSent(f"cannot connect to {server}: {error}")
