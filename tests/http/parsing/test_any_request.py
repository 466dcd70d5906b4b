"""Whatever a caller sends, the answer is the handler's or a clear refusal."""

from urllib.parse import quote_from_bytes

from hypothesis import given, settings
from hypothesis import strategies as st

from longrun import Caller, Limit
from tests.http.harness import KEY, on_memory

LATIN_1 = st.text(st.characters(max_codepoint=255), max_size=12)
USUAL = {
    "Content-Type": [
        "application/json",
        'multipart/form-data; boundary="',
        "multipart/x;boundary=a",
    ],
    "Idempotency-Key": [KEY],
    "Prefer": ["wait=1", "respond-async"],
    "Cookie": ['a="; b'],
    "X-Forwarded-For": ["[::1", "1.2.3.4:"],
    "Host": ["[::1]:80"],
}
HEADERS = st.fixed_dictionaries(
    {}, optional={name: st.sampled_from(usual) | LATIN_1 for name, usual in USUAL.items()}
)


def reads_everything(request):
    return Caller("alice", repr([request.query, request.cookies, request.client, *request.headers]))


@on_memory
def test_no_request_gets_a_server_error(serve):
    limits = [Limit("9999/second", per="ip")]
    api = serve(identify=reads_everything, limits=limits, trusted_proxies="127.0.0.1")

    @settings(max_examples=150)
    @given(
        method=st.sampled_from(["GET", "POST", "DELETE"]),
        start=st.sampled_from(["/reports/", "/reports/?", "/jobs/", "/jobs?cursor="]),
        rest=st.binary(max_size=8).map(quote_from_bytes) | st.text("%&=+019f", max_size=20),
        headers=HEADERS,
        body=st.binary(max_size=20),
    )
    def check(method, start, rest, headers, body):
        answer = api.request(method, start + rest, headers=headers, body=body)
        assert answer.status in (200, 202) or answer.error[0] in (400, 404, 405, 409)

    check()
