"""Which address a request came from."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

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


def _network(text: str) -> IPv4Network | IPv6Network:
    """As `_parse` does, read IPv4 in its IPv6 spelling as IPv4."""
    network = ip_network(text, strict=False)
    mapped = getattr(network.network_address, "ipv4_mapped", None)
    return network if mapped is None else IPv4Network((mapped, network.prefixlen - 96))


def counted_as(client: str) -> str:
    """What a limit counts an address as. One IPv6 customer holds a whole /64."""
    address = _parse(client) if ":" in client else None
    if address is None:
        return client or "unknown"
    return str(address) if address.version == 4 else f"{int(address) >> 64:x}/"


class Proxies:
    """The peers whose `X-Forwarded-For` is believed."""

    def __init__(self, trusted: str | Iterable[object]) -> None:
        # A network object is itself iterable, over every one of its addresses.
        if isinstance(trusted, str | IPv4Network | IPv6Network) or not isinstance(
            trusted, Iterable
        ):
            trusted = str(trusted).split(",")
        self.names = [name for it in trusted if (name := str(it).strip().lower())]
        self._trusts_unix = "unix" in self.names
        try:
            self._networks = [_network(name) for name in self.names if name != "unix"]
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
