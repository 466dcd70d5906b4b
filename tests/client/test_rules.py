"""When the client resends, polls, waits and gives up, against a scripted server."""

import email.utils
import time

import httpx2
import pytest
from httpx2 import Response

from longrun import ConfigError, InvalidKey
from longrun.client import BadAnswer, CallTimeout, Client, ConnectionFailed, wire

BASE = "https://api.example"
JOB = "a" * 32
JOB_URL = f"{BASE}/jobs/{JOB}"
DROPPED = httpx2.ReadError("reset")


def running(location=f"/jobs/{JOB}", **headers):
    own = {"X-Job-Id": JOB, "X-Job-Status": "running", "Location": location, "Retry-After": "5"}
    return Response(202, headers=own | headers, json={"jobId": JOB})


def ended(code=200, status="completed"):
    return Response(code, headers={"X-Job-Id": JOB, "X-Job-Status": status}, text="answer")


def refusal(code, seconds):
    body = {"error": "busy", "message": "Later.", "retryAfter": seconds}
    return Response(code, headers={"Retry-After": str(seconds)}, json=body)


def cut_short(code):
    class Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
        def __iter__(self):
            raise DROPPED

        __aiter__ = __iter__

    return Response(code, headers={"X-Job-Id": JOB}, stream=Body())


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses, which move its clock and take no time."""
    taken = []

    async def sleep(self, seconds):
        taken.append(seconds)

    class Clock:
        def monotonic():
            return time.monotonic() + sum(taken)

    monkeypatch.setattr(wire.BlockingWire, "sleep", sleep)
    monkeypatch.setattr(wire.AsyncWire, "sleep", sleep)
    monkeypatch.setattr("longrun.client.call.time", Clock)
    return taken


@pytest.fixture
def sent():
    return []


@pytest.fixture
def scripted(connect, sent, pauses):
    """A client whose server gives these answers in turn, and the last one from then on."""

    def make(*script, base=BASE, token="secret", **options):
        def answer(request):
            step = script[min(len(sent), len(script) - 1)]
            sent.append(request)
            if isinstance(step, Exception):
                raise step
            if step.is_closed:  # A response can be used only once.
                return Response(step.status_code, headers=step.headers, content=step.content)
            return step

        return connect(base, token=token, transport=httpx2.MockTransport(answer), **options)

    return make


def methods(sent):
    return [request.method for request in sent]


def test_one_key_and_body_last_through_a_calls_retries(scripted, sent):
    client = scripted(httpx2.ConnectError("refused"), refusal(429, 7), refusal(503, 2), ended())
    assert client.request("POST", "/x", content=iter([b"a", b"b"])).text == "answer"
    client.request("POST", "/x")
    assert [request.content for request in sent[:4]] == [b"ab"] * 4
    assert len({request.headers["idempotency-key"] for request in sent[:4]}) == 1
    assert sent[4].headers["idempotency-key"] != sent[0].headers["idempotency-key"]


def test_retry_after_is_honoured_in_seconds_and_as_a_date(scripted, pauses):
    dated = Response(429, headers={"Retry-After": email.utils.formatdate(time.time() + 50)})
    scripted(refusal(429, 7), dated, running(), refusal(429, 9), ended()).request("POST", "/x")
    assert pauses == [7, pytest.approx(45, abs=5), 5, 9]


@pytest.mark.parametrize("options", [{"retry_for": 20}, {"timeout": 20}])
def test_a_refusal_that_outlasts_the_client_is_returned(scripted, pauses, options):
    assert scripted(refusal(429, 30), **options).request("POST", "/x").status_code == 429
    assert pauses == []


def test_an_unsafe_request_to_an_unknown_route_is_not_resent_after_a_drop(scripted, sent):
    with pytest.raises(ConnectionFailed, match="not resent") as caught:
        scripted(DROPPED, ended()).request("POST", "/x")
    assert [request.headers["idempotency-key"] for request in sent] == [
        caught.value.idempotency_key
    ]
    assert caught.value.may_have_run


@pytest.mark.parametrize("code", [502, 503, 504])
def test_nor_after_a_proxys_error(scripted, sent, code):
    client = scripted(Response(code, headers={"Retry-After": "1"}, text="<html>"), ended())
    assert client.request("POST", "/x").status_code == code
    assert len(sent) == 1


@pytest.mark.parametrize("method, options", [("GET", {}), ("POST", {"honours_keys": True})])
def test_a_safe_or_vouched_request_is_resent(scripted, method, options):
    client = scripted(DROPPED, Response(502), Response(504), ended())
    assert client.request(method, "/x", **options).text == "answer"


def test_a_route_that_has_shown_a_job_is_resent_and_no_other(scripted):
    client = scripted(ended(), DROPPED, ended(), DROPPED)
    client.request("POST", "/x")
    assert client.request("POST", "/x").text == "answer"
    with pytest.raises(ConnectionFailed, match="not resent"):
        client.request("POST", "/y")


def test_a_jobs_answer_that_is_cut_short_is_fetched_again_unless_it_is_410(scripted, sent):
    client = scripted(cut_short(200), ended(), cut_short(410), ended())
    assert client.request("POST", "/x").text == "answer"
    with pytest.raises(ConnectionFailed):
        client.request("POST", "/x")
    assert len(sent) == 3


@pytest.mark.parametrize(
    "last", [ended(410, "expired"), ended(504, "failed"), Response(404), Response(401)]
)
def test_a_polls_final_error_is_returned_and_nothing_is_resent(scripted, sent, last):
    response = scripted(running(), last).request("POST", "/x", honours_keys=True)
    assert (response.status_code, methods(sent)) == (last.status_code, ["POST", "GET"])


def test_polls_ride_out_failures_and_shorten_for_an_impatient_proxy(scripted, sent):
    failures = [Response(504), DROPPED, httpx2.ConnectError("refused"), Response(502)]
    client = scripted(running(), *failures, running(), ended())
    assert client.request("POST", "/x").text == "answer"
    waits = [request.headers["prefer"] for request in sent[1:]]
    assert waits == ["wait=30", *["wait=1"] * 4, "wait=3"]


@pytest.mark.parametrize("failure", [DROPPED, Response(502)])
def test_a_lasting_outage_raises_with_the_jobs_url(scripted, pauses, failure):
    with pytest.raises(ConnectionFailed) as caught:
        scripted(running(), failure).request("POST", "/x")
    assert caught.value.job_url == JOB_URL
    assert 115 < sum(pauses) < 140


def test_a_server_that_never_answered_is_given_up_sooner(scripted, pauses):
    with pytest.raises(ConnectionFailed, match="Cannot connect") as caught:
        scripted(httpx2.ConnectError("refused")).request("POST", "/x")
    assert sum(pauses) < 11
    assert not caught.value.may_have_run


def test_a_server_that_does_not_hold_polls_sets_the_pace_until_the_timeout(scripted, pauses):
    with pytest.raises(CallTimeout):
        scripted(running(**{"Retry-After": "20"})).request("POST", "/x", timeout=50)
    assert pauses == [20, 20, pytest.approx(7, abs=3)]


def test_polls_carry_the_callers_headers_but_not_those_of_the_body(scripted, sent):
    headers = {"X-API-Key": "k", "Content-Type": "text/csv", "Idempotency-Key": "my-own-key"}
    scripted(running(), ended()).request("POST", "/x", headers=headers)
    assert sent[0].headers["idempotency-key"] == "my-own-key"
    assert [name in sent[1].headers for name in headers] == [True, False, False]


@pytest.mark.parametrize(
    "elsewhere", ["https://b.example/j", "//b.example/j", "http://api.example/j", f"{BASE}:8/j"]
)
def test_no_other_origin_is_called(scripted, sent, elsewhere):
    client = scripted(running(elsewhere), Response(307, headers={"Location": elsewhere}))
    with pytest.raises(BadAnswer, match="another origin"):
        client.request("POST", "/j")
    assert client.request("POST", "/j/").status_code == 307
    with pytest.raises(ConfigError, match="origin"):
        client.resume(elsewhere)
    with pytest.raises(ConfigError, match="origin"):
        client.request("GET", "https://b.example/j")
    assert len(sent) == 2


def test_a_password_in_the_base_url_is_sent_and_stays_out_of_errors(scripted, sent):
    client = scripted(running(), DROPPED, base="https://me:hunter2@api.example", token=None)
    with pytest.raises(ConnectionFailed) as caught:
        client.request("POST", "/x")
    assert caught.value.job_url == JOB_URL
    assert sent[-1].headers["authorization"].startswith("Basic ")


@pytest.mark.parametrize(
    "script",
    [
        [Response(202, headers=running().headers, text="<html>")],
        [Response(202, headers=running().headers, json={"jobId": JOB, "progress": 3})],
        [Response(202, headers={"X-Job-Status": "running"})],
        [running("")],
        [running("https://[")],
        [running(), Response(200, text="a login page")],
    ],
)
def test_a_malformed_answer_raises(scripted, script):
    with pytest.raises(BadAnswer):
        scripted(*script).request("POST", "/x")


def test_job_headers_that_a_handler_passes_on_are_not_followed(scripted):
    headers = [("Up-Job-Id", "b" * 32), ("Up-Job-Status", "running"), ("X-Job-Id", JOB)]
    assert scripted(Response(202, headers=headers, text="own")).request("POST", "/x").text == "own"


@pytest.mark.parametrize(
    "base, options, cause",
    [
        ("api.example", {}, "http://"),
        ("http://api.example:99999", {}, "port"),
        ("http://a..example", {}, "malformed"),
        ("http://[", {}, "malformed"),
        (BASE, {"token": "a\r\nb"}, "token"),
        (BASE, {"timeout": -1}, "timeout"),
        (BASE, {"follow_redirects": True}, "credential"),
    ],
)
def test_a_wrong_setting_names_its_cause(base, options, cause):
    with pytest.raises(ConfigError, match=cause):
        Client(base, **options)


def test_a_wrong_option_sends_nothing(scripted, sent):
    client = scripted(ended())
    with pytest.raises(TypeError, match="jsno"):
        client.request("POST", "/x", jsno={})
    with pytest.raises(InvalidKey):
        client.request("POST", "/x", idempotency_key="two words")
    assert not sent
