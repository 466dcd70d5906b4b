"""Which address a request came from."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from longrun.core.errors import ConfigError

_MOST_HOPS = 32


@lru_cache(maxsize=4096)
def _parse(text: str) -> IPv4Address | IPv6Address | None:
    """An address as proxies write it, perhaps with brackets and a port."""
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def counted_as(client: str) -> str:
    """What a limit counts an address as. One IPv6 customer holds a whole /64."""
    address = _parse(client) if ":" in client else None
    if address is None:
        return client or "unknown"
    return str(address) if address.version == 4 else f"{int(address) >> 64:x}/"


class Proxies:
    """The peers whose `X-Forwarded-For` is believed."""

    def __init__(self, trusted: str | Iterable[object]) -> None:
        if not isinstance(trusted, Iterable):
            trusted = [trusted]
        names = [
            str(it).strip() for it in (trusted.split(",") if isinstance(trusted, str) else trusted)
        ]
        self._trusts_unix = "unix" in names
        try:
            self._networks = [
                ip_network(it, strict=False) for it in names if it not in ("unix", "")
            ]
        except ValueError as error:
            raise ConfigError(
                f"trusted_proxies must list addresses, networks such as '10.0.0.0/8', "
                f"or 'unix': {error}"
            ) from None

    def client(self, peer: str, forwarded: bytes | None) -> str:
        """The rightmost address that is not a trusted proxy's: all left of it may be forged."""
        if not forwarded or not (self._trusts(_parse(peer)) if peer else self._trusts_unix):
            return peer
        for entry in reversed(forwarded.decode("latin-1").rsplit(",", _MOST_HOPS)):
            if not (entry := entry.strip()):
                continue
            address = _parse(entry) if len(entry) < 100 else None
            if address is None:
                break
            peer = str(address)
            if not self._trusts(address):
                break
        return peer

    def _trusts(self, address: IPv4Address | IPv6Address | None) -> bool:
        return address is not None and any(address in network for network in self._networks)
