"""Which address a limit counts."""

from ipaddress import ip_network

import pytest

from longrun import Limit, bearer_token
from tests.http.harness import on_memory

pytestmark = on_memory
ONCE = [Limit("1/hour", per="ip")]


def is_new(api, peer, *forwarded):
    headers = [("X-Forwarded-For", it) for it in forwarded]
    return api.get("/other", peer=peer, headers=headers).status == 200


def test_an_untrusted_peer_cannot_choose_its_bucket(serve):
    api = serve(limits=ONCE, trusted_proxies=["10.0.0.0/8"])
    assert [is_new(api, "192.0.2.1", f"198.51.100.{it}") for it in range(3)] == [True, False, False]
    assert is_new(api, "192.0.2.2")


def test_an_ipv6_network_of_64_bits_is_one_bucket(serve):
    api = serve(limits=ONCE)
    peers = ["2001:db8:0:1::1", "2001:DB8:0:1:ffff::2", "2001:db8:0:2::1"]
    assert [is_new(api, it) for it in peers] == [True, False, True]


def test_ipv4_clients_of_an_ipv6_socket_keep_their_own_buckets(serve):
    api = serve(limits=ONCE)
    peers = ["::ffff:192.0.2.1", "::ffff:192.0.2.2", "192.0.2.1"]
    assert [is_new(api, it) for it in peers] == [True, True, False]


@pytest.mark.parametrize(
    "trusted",
    [["10.0.0.0/8"], "10.0.0.1, 10.9.9.9", ip_network("10.0.0.0/8"), "::ffff:10.0.0.0/104"],
)
def test_behind_proxies_the_client_is_the_rightmost_that_is_not_one(serve, trusted):
    api = serve(limits=ONCE, trusted_proxies=trusted)
    assert is_new(api, "10.0.0.1", "192.0.2.1")
    assert not is_new(api, "10.0.0.1", "198.51.100.7, 192.0.2.1:4711", "10.9.9.9")
    assert is_new(api, "10.0.0.1", "192.0.2.1, 192.0.2.2")


def test_a_proxy_on_a_unix_socket_is_trusted_by_name(serve):
    api = serve(limits=ONCE, trusted_proxies="unix")
    assert [is_new(api, "", f"192.0.2.{it}") for it in (1, 2, 1)] == [True, True, False]


def test_a_stranger_never_draws_on_an_account_named_like_its_address(serve):
    api = serve(identify=bearer_token({"t": "127.0.0.1"}), limits=[Limit("1/hour", per="account")])
    assert [api.get("/other", token=token).status for token in (None, "t")] == [200, 200]
