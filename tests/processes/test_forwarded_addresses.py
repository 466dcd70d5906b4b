"""Whose `X-Forwarded-For` counts, where the server has an opinion too."""

import pytest


@pytest.mark.parametrize(
    ("command", "trusted_proxies", "believed"),
    [
        ("uvicorn --no-proxy-headers", [], False),
        ("uvicorn --no-proxy-headers", ["127.0.0.1"], True),
        ("uvicorn", [], True),  # It trusts loopback, and has replaced the peer's address.
        ("gunicorn", [], False),
        ("gunicorn", ["127.0.0.0/8"], True),
    ],
)
def test_forwarded_addresses(deploy, command, trusted_proxies, believed):
    worker = deploy("memory://").start(*command.split(), trusted_proxies=trusted_proxies)
    statuses = [
        worker.get("/by-address", headers={"X-Forwarded-For": forwarded}).status
        for forwarded in ("192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.1")
    ]
    assert statuses == [200, 200 if believed else 429, 429]
