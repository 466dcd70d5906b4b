"""What becomes of a client's connection while its job runs."""

import anyio
import pytest

from longrun import Longrun, Route, progress, single_account
from longrun.asgi import LongrunMiddleware
from tests.http.harness import Api, over_http
from tests.stacks import servers


@pytest.fixture
def served():
    async def endless(scope, receive, send):
        progress()
        await anyio.sleep(60)

    routes = [Route("POST /exports")]
    longrun = Longrun("memory://", identify=single_account(), routes=routes, drain=0)
    yield LongrunMiddleware(endless, longrun)
    longrun.close()


def test_a_202_closes_the_connection_that_uvicorn_would_close_just_as_the_poll_comes(served):
    with servers.on_uvicorn(served) as port:
        api = Api(None, over_http(port))
        accepted = api.post(prefer="respond-async")
        for answer in (accepted, api.poll(accepted.job_id)):
            assert (answer.header("Retry-After"), answer.header("Connection")) == ("5", "close")
        assert api.poll("0" * 32).header("Connection") is None


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_hang_up_ends_a_repeats_wait_and_not_its_job(served, backend):
    async def post(wait):
        """Hangs up soon after it has sent its request. Returns the headers that it was sent."""
        unread, sent = [{"type": "http.request", "body": b"{}"}], {}
        headers = [(b"idempotency-key", b"key-0001"), (b"prefer", b"wait=%d" % wait)]
        scope = {"type": "http", "method": "POST", "path": "/exports", "query_string": b""}

        async def receive():
            if unread:
                return unread.pop()
            await anyio.sleep(0.1 if wait else 60)
            return {"type": "http.disconnect"}

        async def send(message):
            sent.update(message.get("headers", ()))

        await served({**scope, "headers": headers}, receive, send)
        return sent

    async def main():
        first = await post(wait=0)
        with anyio.fail_after(10):
            await post(wait=60)
        last = await post(wait=0)
        await served.longrun.aclose()
        assert (last[b"x-job-id"], last[b"x-job-status"]) == (first[b"x-job-id"], b"running")

    anyio.run(main, backend=backend)
