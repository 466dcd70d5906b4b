"""Which address a request came from."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import islice

from longrun.core import checks
from longrun.core.errors import ConfigError

_MOST_HOPS = 32
_MOST_PARAMETERS = 16
_HIDDEN_PROXY = "unknown proxy"
# These read reversed text, where the backslash that escapes a quote comes after it.
_UP_TO = {
    separator: re.compile(rf'(?:[^"{separator}]++|"(?:[^"]++|"\\)*+")*+(?:{separator}|\Z)')
    for separator in ",;"
}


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


def _from_the_right(text: str, separator: str) -> Iterator[str]:
    """Split outside quotes. From the left, a client's open quote would hide the proxy's entry."""
    backwards, at = text[::-1], 0
    while at < len(text) and (part := _UP_TO[separator].match(backwards, at)):
        yield part[0].removesuffix(separator)[::-1].strip()
        at = part.end()


def _forwarded_hops(value: str) -> Iterator[str]:
    """The `for` of each element of RFC 7239's header, last first; "unknown" if it has not one."""
    for element in filter(None, islice(_from_the_right(value, ","), _MOST_HOPS + 1)):
        pairs = islice(_from_the_right(element, ";"), _MOST_PARAMETERS)
        nodes = [it[4:].strip('"').replace("\\", "") for it in pairs if it[:4].lower() == "for="]
        yield nodes[0] if len(nodes) == 1 and nodes[0] else "unknown"


def _listed_hops(value: str) -> Iterator[str]:
    return filter(None, map(str.strip, reversed(value.rsplit(",", _MOST_HOPS))))


class Proxies:
    """The peers that are believed, and the one header in which they name the client."""

    def __init__(self, trusted: str | Iterable[object], header: str = "X-Forwarded-For") -> None:
        self.header = checks.choice("proxy_header", header, "x-forwarded-for", "forwarded").encode()
        self._hops = _forwarded_hops if self.header == b"forwarded" else _listed_hops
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

    def real_peer(self, peer: str, port: int, x_forwarded_for: bytes | None) -> str:
        """Undo an ASGI server's belief in `X-Forwarded-For`, where only clients write that.

        uvicorn puts an entry of it in place of a proxy that it trusts, as it does loopback.
        """
        if not x_forwarded_for or self.header != b"forwarded" or not self.names:
            return peer
        if peer not in x_forwarded_for.decode("latin-1") or self._is_proxy(peer):
            return peer
        # No connection has port 0. With another, this may be a direct client that names itself.
        return "unknown" if port else _HIDDEN_PROXY

    def client(self, peer: str, value: bytes | None) -> str:
        """The rightmost address that is not a trusted proxy's: all left of it may be forged."""
        if not value or not self._is_proxy(peer):
            return peer
        for entry in self._hops(value.decode("latin-1")):
            address = _parse(entry) if len(entry) < 100 else None
            if address is None:
                break
            peer = str(address)
            if not self._trusts(address):
                break
        return peer

    def _is_proxy(self, peer: str) -> bool:
        return (self._trusts(_parse(peer)) or peer is _HIDDEN_PROXY) if peer else self._trusts_unix

    def _trusts(self, address: IPv4Address | IPv6Address | None) -> bool:
        return address is not None and any(address in network for network in self._networks)
