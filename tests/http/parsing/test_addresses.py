from ipaddress import ip_address

from hypothesis import given
from hypothesis import strategies as st

from longrun.http.addresses import Proxies, counted_as

PROXIES = Proxies(["10.0.0.0/8", "fd00::/8"])
HOPS = st.lists(
    st.sampled_from(["10.1.2.3", "10.1.2.3:80", "[FD00::1]:443", "", "::ffff:10.0.0.9"]), max_size=9
)
CLIENTS = st.ip_addresses(network="192.0.2.0/24") | st.ip_addresses(network="2001:db8::/32")


@given(st.binary(), CLIENTS, HOPS)
def test_nothing_that_a_client_writes_changes_who_it_is(forged, client, hops):
    header = b", ".join([forged, *(it.encode() for it in [client.exploded, *hops])])
    assert PROXIES.client("10.0.0.1", header) == str(client)
    assert PROXIES.client(str(client), header) == str(client)


@given(st.binary() | st.text("0123456789abcdef.:[]%, ").map(str.encode))
def test_any_header_gives_an_address(header):
    client = PROXIES.client("10.0.0.1", header)
    assert str(ip_address(client)) == client


@given(st.ip_addresses(network="2000::/3"), st.integers(0, 127))
def test_only_the_first_64_bits_of_an_ipv6_address_count(address, bit):
    neighbour = type(address)(int(address) ^ (1 << bit))
    assert (counted_as(str(address)) == counted_as(str(neighbour))) == (bit < 64)


def test_a_chain_of_more_than_32_proxies_counts_as_the_last_one_read():
    assert PROXIES.client("10.0.0.1", b"192.0.2.1" + b",10.0.0.2" * 32) == "192.0.2.1"
    assert PROXIES.client("10.0.0.1", b"192.0.2.1" + b",10.0.0.2" * 33) == "10.0.0.2"
