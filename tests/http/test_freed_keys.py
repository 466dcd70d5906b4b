"""Answers that did no work, and so leave their key for a retry."""

import pytest

from longrun import Route
from tests.http.harness import KEY, Reply, on_memory


def redirect(status, location):
    return Reply(status, b"", [("Content-Type", "text/plain"), ("Location", location)])


def test_a_caller_who_was_forbidden_may_resend_the_key_with_rights(api, app):
    app.reply = Reply.json(403)
    refused = api.post(key=KEY)
    app.reply = None
    assert api.post(key=KEY).json() == api.post(key=KEY).json() == {"run": 2}
    assert api.poll(refused.job_id).status == 403


@pytest.mark.parametrize("when", ["before its answer", "midway"])
def test_frees_key_sees_the_500_of_a_crash(serve, app, when):
    def broken():
        yield b"a"
        raise RuntimeError

    async def crash(call):
        if when == "midway":
            return Reply(body=broken())
        raise RuntimeError

    api = serve(routes=[Route("POST /exports", frees_key=lambda it: it.status == 500)])
    usual, app.handler = app.handler, crash
    assert api.post(key=KEY).status == 500
    app.handler = usual
    assert api.post(key=KEY).json() == {"run": 2}


@on_memory
def test_a_redirect_to_https_or_under_a_prefix_frees_a_key(api, app):
    redirects = [
        *((status, "https://api.test/exports?a=1") for status in (301, 302, 307, 308)),
        (301, "/en/exports?a=1"),
        (302, "/pt-br/exports/?a=1"),
        (302, "https://api.test/de/exports?a=1"),
        (307, "/v2/exports?a=1"),
        (308, "/api/latest/exports?a=1"),
    ]
    kept = []
    for number, moved in enumerate(redirects):
        app.reply = redirect(*moved)
        _, retry = (api.post("/exports?a=1", key=f"key-000{number}") for _ in range(2))
        kept += [moved] * retry.replayed
    assert kept == []


@on_memory
def test_a_redirect_that_may_follow_a_charge_keeps_its_key(api, app):
    redirects = [
        (302, "/done/exports", {}),
        (301, "/receipts/exports", {}),
        (303, "/en/exports", {}),
        (302, "/exports", {}),
        (302, "/en/exports?paid=1", {}),
        (307, "/v2exports", {}),
        (307, "https://files.test/en/exports", {}),
        (302, "https://api.test/exports", {"X-Forwarded-Proto": "https"}),
    ]
    for number, (status, location, headers) in enumerate(redirects):
        app.reply = redirect(status, location)
        _, retry = (api.post(key=f"key-000{number}", headers=headers) for _ in range(2))
        assert (retry.status, retry.replayed) == (status, True), location
