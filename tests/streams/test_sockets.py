"""Real frameworks, servers, proxies and readers."""

import json
import os
import queue
import signal
import subprocess
from contextlib import aclosing, suppress

import anyio
import flask
import httpx
import pytest
from httpx_sse import connect_sse
from starlette.middleware.cors import CORSMiddleware

from longrun import Longrun, Route, single_account
from longrun.client import AsyncClient, CallTimeout, Client, NoStream
from tests.cli.conftest import LONGRUN
from tests.cli.test_behind_nginx import CONFIG
from tests.frameworks.test_cors_in_chromium import FLAGS
from tests.stacks import servers
from tests.streams import apps
from tests.streams.relay import cutting_relay
from tests.support.processes import Server, free_port, require_program


@pytest.fixture
def model():
    return apps.Model()


@pytest.fixture
def worker(cleanup, model, sqlite_url):
    def start(make=apps.starlette, server=servers.on_uvicorn, store=sqlite_url):
        longrun = Longrun(store, identify=single_account(), routes=[Route("/chat")], drain=1)
        port = cleanup.enter_context(server(make(model, longrun)))
        cleanup.callback(longrun.close)
        cleanup.callback(lambda: model.go_on.set())
        return port

    return start


def url_of(port):
    return f"http://127.0.0.1:{port}"


def nginx_before(port, cleanup, folder):
    own = free_port()
    config = (CONFIG % (own, url_of(port))).replace("proxy_read_timeout 2500ms;", "")
    (folder / "nginx.conf").write_text(config)
    command = [require_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    return cleanup.enter_context(Server(command, own)).url


@pytest.mark.parametrize("pair", apps.PAIRS)
def test_an_unchanged_handler_streams_through_nginx(pair, worker, model, cleanup, tmp_path):
    here = nginx_before(worker(*apps.PAIRS[pair]), cleanup, tmp_path) + "/chat"
    there = url_of(worker(*apps.PAIRS[pair])) + "/chat"
    http = cleanup.enter_context(httpx.Client(timeout=30))
    for breaks in (False, True):
        model.reset(pause=0.03, breaks=breaks)
        key = {"Idempotency-Key": f"key-{breaks}"}
        with connect_sse(http, "POST", here, headers=dict(key)) as source:
            first = next(source.iter_sse())
        with connect_sse(http, "POST", there, headers=key | {"Last-Event-ID": first.id}) as source:
            model.go_on.set()
            events = [first, *source.iter_sse()]
        assert [it.data for it in events[:3]] == model.tokens and model.runs == 1
        assert [it.json()["error"] for it in events[3:]] == ["job_failed"] * breaks
        assert http.post(there, headers={"Last-Event-ID": events[-1].id}).status_code == 204


@pytest.mark.parametrize(
    "server", [servers.on_uvicorn, servers.on_hypercorn_trio, servers.on_granian]
)
def test_each_server_cuts_off_broken_lines(worker, model, server):
    model.reset(breaks=True)
    with httpx.stream("POST", url_of(worker(apps.json_lines, server)) + "/chat") as response:
        model.go_on.set()
        with pytest.raises(httpx.TransportError):
            response.read()


def test_httpx_sse_gets_each_event_once_however_it_is_cut(worker, model, cleanup, shared_store_url):
    model.reset(count=150, pause=0.003)
    model.go_on.set()
    ports = [
        worker(store=shared_store_url),
        worker(apps.on_flask, servers.on_waitress, shared_store_url),
    ]
    relay, http = cleanup.enter_context(cutting_relay(ports)), cleanup.enter_context(httpx.Client())
    seen, headers, status = [], {}, None
    while status != 204:
        with (
            suppress(httpx.TransportError),
            connect_sse(http, "GET", f"{relay.url}/chat", headers=dict(headers)) as source,
        ):
            status = source.response.status_code
            for event in source.iter_sse() if status != 204 else ():
                seen += [event.data] if event.data else []
                headers["Last-Event-ID"] = event.id
    assert (seen, model.runs) == (model.tokens, 1) and relay.cuts > 10


PAGE = """<!doctype html><script>
const seen = [], source = new EventSource("%s/chat");
source.onmessage = event => seen.push(event.data);
source.onerror = event => {
  if (event.data) seen.push(JSON.parse(event.data).error);
  if (source.readyState === EventSource.CLOSED)
    fetch("/report", {method: "POST", body: JSON.stringify(seen)});
};
</script>"""


@pytest.mark.parametrize("breaks", [False, True])
def test_chromium_reconnects_by_itself_and_stops(worker, model, cleanup, tmp_path, breaks):
    def impatient(model):
        async def events():
            yield "retry: 10\n\n"
            async for event in model.on_a_loop():
                yield event

        return apps.StreamingResponse(events(), media_type=apps.SSE)

    def with_cors(model, longrun):
        app = apps.on_starlette(impatient)(model, longrun)
        return CORSMiddleware(app, allow_origins=["*"], allow_headers=["*"])

    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    model.reset(count=80, pause=0.01, breaks=breaks)
    model.go_on.set()
    relay = cleanup.enter_context(cutting_relay([worker(with_cors), worker(with_cors)], 600, 1200))
    pages, reports = flask.Flask(__name__), queue.Queue()
    pages.add_url_rule("/", "page", lambda: PAGE % relay.url)
    pages.add_url_rule(
        "/report", "report", lambda: reports.put(flask.request.data) or "", methods=["POST"]
    )
    page = url_of(cleanup.enter_context(servers.on_waitress(pages)))
    command = [chromium, *FLAGS, f"--user-data-dir={tmp_path}/profile", page]
    browser = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
    cleanup.callback(browser.wait)
    cleanup.callback(os.killpg, browser.pid, signal.SIGKILL)

    assert json.loads(reports.get(timeout=90)) == model.tokens + ["job_failed"] * breaks
    assert model.runs == 1 and relay.cuts > 3


def blocking(url, seen, **options):
    with Client(url) as client:
        seen.extend(client.stream("POST", "/chat", **options))


def on_a_loop(url, seen, **options):
    async def main():
        async with (
            AsyncClient(url) as client,
            aclosing(client.stream("POST", "/chat", **options)) as events,
        ):
            async for event in events:
                seen.append(event)

    anyio.run(main)


def with_one_id(model):
    events = model.on_a_loop("id: same\ndata: {}\n\n")
    return apps.StreamingResponse(events, media_type=apps.SSE)


@pytest.mark.parametrize("read", [blocking, on_a_loop])
class TestTheClients:
    @pytest.mark.parametrize("make", [apps.starlette, apps.json_lines], ids=["events", "lines"])
    def test_cuts_cost_no_event_and_repeat_none(self, read, worker, model, cleanup, make):
        model.reset(count=30 if make is apps.starlette else 90, pause=0.004)
        model.go_on.set()
        relay, seen = cleanup.enter_context(cutting_relay([worker(make), worker(make)], 500)), []
        read(relay.url, seen)
        assert [it.data.strip('"') for it in seen] == model.tokens
        assert model.runs == 1 and relay.cuts > 1

    def test_an_id_that_a_handler_uses_again_repeats_nothing(self, read, worker, model):
        model.reset(pause=0.02)
        model.go_on.set()
        read(url_of(worker(apps.on_starlette(with_one_id))), seen := [])
        assert [(it.id, it.data) for it in seen] == [("same", it) for it in model.tokens]

    @pytest.mark.parametrize("make", [apps.starlette, apps.json_lines], ids=["events", "lines"])
    def test_a_broken_stream_raises_with_the_jobs_error(self, read, worker, model, make):
        model.reset(pause=0.02, breaks=True)
        model.go_on.set()
        with pytest.raises(NoStream, match="raised an error") as raised:
            read(url_of(worker(make)), seen := [])
        assert len(seen) == 3 and raised.value.response.json()["error"] == "job_failed"

    def test_a_timeout_names_the_job_which_goes_on(self, read, worker, model):
        url = url_of(worker())
        with pytest.raises(CallTimeout) as raised:
            read(url, seen := [], timeout=0.5)
        model.go_on.set()
        with Client(url) as client:
            rest = client.stream("GET", raised.value.job_url, headers={"Last-Event-ID": seen[0].id})
            assert [it.data for it in [*seen, *rest]] == model.tokens


def test_request_still_returns_only_a_final_answer(worker, model):
    with Client(url_of(worker())) as client:
        for breaks, status in ((False, 200), (True, 500)):
            model.reset(breaks=breaks)
            response = client.request("POST", "/chat", on_job=lambda url: model.go_on.set())
            assert response.status_code == status


def test_longrun_call_prints_events_as_they_come(worker, model):
    model.reset(breaks=True)
    command = [*LONGRUN, "call", "POST", url_of(worker()) + "/chat"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as call:
        assert call.stdout.readline().decode() == f"data: {model.tokens[0]}\n"
        model.go_on.set()
        rest, complaint = call.stdout.read(), call.stderr.read()
    assert (call.returncode, rest.count(b"data: ")) == (5, 2) and b"stream broke" in complaint
