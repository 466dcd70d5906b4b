"""One header names the client, and the other changes nothing, whatever uvicorn makes of it."""

import httpx2
import pytest
from starlette.responses import Response

from longrun import Limit, Longrun, single_account
from longrun.asgi import LongrunMiddleware
from tests.integrations.serving import served

SPELLINGS = {"Forwarded": 'for="{}"', "X-Forwarded-For": "{}"}


def statuses(header, trusted, requests, **options):
    """Each request is what the proxy wrote in `header`, and what the client wrote in the other."""
    (other,) = SPELLINGS.keys() - {header}
    longrun = Longrun(
        "memory://",
        identify=single_account(),
        limits=[Limit("1/hour", per="ip")],
        trusted_proxies=trusted,
        proxy_header=header,
    )
    app = LongrunMiddleware(Response(), longrun)
    with served(app, lifespan="off", **options) as url, httpx2.Client(trust_env=False) as http:
        return [
            http.get(
                url,
                headers={
                    header: SPELLINGS[header].format(real),
                    other: SPELLINGS[other].format(own),
                },
            ).status_code
            for real, own in requests
        ]


@pytest.mark.parametrize("proxy_headers", [True, False])
@pytest.mark.parametrize("header", SPELLINGS)
def test_each_client_has_one_bucket(header, proxy_headers):
    requests = [("192.0.2.1", it) for it in ("198.51.100.1", "198.51.100.2", "word", "127.0.0.1")]
    requests.append(("192.0.2.2", "198.51.100.1"))
    answers = statuses(header, "127.0.0.1", requests, proxy_headers=proxy_headers)
    assert answers == [200, 429, 429, 429, 200]


def test_entries_with_a_port_share_one_bucket_where_uvicorn_believes_them():
    requests = [("192.0.2.1", f"198.51.100.{it}:0{it}") for it in (1, 2, 3)]
    assert statuses("Forwarded", "127.0.0.1", requests) == [200, 429, 429]


def test_a_direct_client_cannot_pass_for_a_proxy_that_uvicorn_hid():
    requests = [(f"192.0.2.{it}", "127.0.0.1") for it in (1, 2, 3)]
    assert statuses("Forwarded", "10.0.0.1", requests, proxy_headers=False) == [200, 429, 429]
