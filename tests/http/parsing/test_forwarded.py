"""RFC 7239's `Forwarded`."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun import ConfigError
from longrun.http.addresses import Proxies

PROXIES = Proxies(["10.0.0.0/8", "fd00::/8"], "fORWARDED")
NOISE = st.lists(st.sampled_from(['"', "\\", ",", ";", " ", "for=", "198.51.100.7"])).map("".join)
HOPS = st.lists(
    st.sampled_from(["for=10.1.2.3", 'proto=https;For="[FD00::1]:443"', ""]), max_size=5
)


@pytest.mark.parametrize(
    ("value", "client"),
    [
        ("for=192.0.2.60;proto=http;by=203.0.113.43", "192.0.2.60"),
        ('By=10.0.0.1; FOR="[2001:db8:cafe::17]:4711"', "2001:db8:cafe::17"),
        ('for="192.0.2.1:_port"', "192.0.2.1"),
        ('for="192.0.2.\\1"', "192.0.2.1"),
        ("for=192.0.2.43,for=192.0.2.17 , ,for=10.0.0.2;", "192.0.2.17"),
        ('for="198.51.100.7, for="192.0.2.1"', "192.0.2.1"),
        # What the proxy left unsaid is not taken from the client.
        *(
            (f"for=198.51.100.7, {it}", "10.0.0.1")
            for it in ["for=unknown", "for=_hidden", 'for=""', "proto=https", "192.0.2.1", '"']
        ),
        ("for=192.0.2.1;for=192.0.2.2", "10.0.0.1"),
    ],
)
def test_the_client_is_the_last_for_that_is_no_proxy(value, client):
    assert PROXIES.client("10.0.0.1", value.encode()) == client
    assert PROXIES.client("192.0.2.99", value.encode()) == "192.0.2.99"


@given(forged=NOISE, host=NOISE, hops=HOPS, order=st.sampled_from([list, reversed]))
def test_nothing_that_a_client_writes_changes_who_it_is(forged, host, hops, order):
    quoted = host.replace("\\", "\\\\").replace('"', '\\"')
    entry = ";".join(order(["for=192.0.2.1", f'host="{quoted}"']))
    assert PROXIES.client("10.0.0.1", ", ".join([forged, entry, *hops]).encode()) == "192.0.2.1"


@given(st.binary() | NOISE.map(str.encode))
def test_any_value_gives_an_address(value):
    client = PROXIES.client("10.0.0.1", value)
    assert str(ip_address(client)) == client


@pytest.mark.parametrize("piece", [b'"', b'\\"', b",", b";", b"a", b'";', b"for=10.0.0.1,"])
def test_a_huge_value_is_answered(piece):
    assert PROXIES.client("10.0.0.1", piece * 300_001) == "10.0.0.1"


@pytest.mark.parametrize("header", ["X-Real-IP", "", None])
def test_another_header_is_refused(header):
    with pytest.raises(ConfigError, match=r"proxy_header must be .*forwarded"):
        Proxies([], header)
