"""One browser calls every app, from a page of the allowed origin and a frame of another."""

import json
import os
import queue
import signal
import subprocess

import flask

from tests.frameworks.cors_apps import APPS, EXPORT, django_with_cors, serve_with_cors
from tests.http.harness.api import ALICE, BOB
from tests.stacks.servers import on_waitress
from tests.support.processes import require_program

PAGE = """<!doctype html>{frame}<script type="module">
const {{apis, token, path}} = {settings};
const report = {{}};
for (const [name, {{url, job}}] of Object.entries(apis)) {{
  const seen = report[name] = {{}};
  async function call(step, path, method, wanted, headers = {{}}) {{
    headers.Authorization = `Bearer ${{token}}`;
    try {{
      const answer = await fetch(url + path, {{method, headers, credentials: "include"}});
      await answer.text();
      seen[step] = [answer.status, ...wanted.filter(it => answer.headers.has(it))];
      return answer.headers.get("Location");
    }} catch {{ seen[step] = "blocked"; }}
  }}
  const key = {{"Idempotency-Key": "key-0001"}};
  const poll = await call("start", path, "POST", ["Location", "Retry-After"],
    {{...key, Prefer: "respond-async"}}) ?? job;
  await call("poll", poll, "GET", ["X-Job-Status", "X-Total"], {{Prefer: "wait=30"}});
  await call("replay", path, "POST", ["Idempotent-Replayed", "X-Total"], key);
  await call("direct", path, "POST", ["X-Job-Id", "X-Total"]);
  await call("cancel", "/jobs/none", "DELETE", []);
  await call("ordinary", "/api/items", "GET", ["X-RateLimit-Limit"]);
  await call("limited", "/api/items", "GET", ["Retry-After"]);
}}
await fetch("/report", {{method: "POST", body: JSON.stringify(report)}});
</script>"""
READABLE = {
    "start": [202, "Location", "Retry-After"],
    "poll": [200, "X-Job-Status", "X-Total"],
    "replay": [200, "Idempotent-Replayed", "X-Total"],
    "direct": [200, "X-Job-Id", "X-Total"],
    "cancel": [404],
    "ordinary": [200, "X-RateLimit-Limit"],
    "limited": [429, "Retry-After"],
}
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


def test_the_allowed_origin_reads_every_answer_and_another_reads_none(cleanup, tmp_path):
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    pages, reports, apis = flask.Flask(__name__), queue.Queue(), {}
    allowed, other = (f"http://127.0.0.1:{cleanup.enter_context(on_waitress(pages))}" for _ in "12")

    @pages.get("/")
    def page():
        is_allowed = flask.request.host_url == f"{allowed}/"
        settings = {"apis": apis, "token": ALICE if is_allowed else BOB, "path": EXPORT}
        frame = f'<iframe src="{other}"></iframe>' if is_allowed else ""
        return PAGE.format(frame=frame, settings=json.dumps(settings))

    @pages.post("/report")
    def report():
        reports.put((flask.request.host_url[:-1], json.loads(flask.request.data)))
        return ""

    cleanup.enter_context(django_with_cors(allowed))
    for make in APPS:
        api = serve_with_cors(cleanup, make, allowed)
        apis[make.__name__] = {"url": api.url, "job": f"/jobs/{api.post(EXPORT, token=BOB).job_id}"}

    command = [chromium, *FLAGS, f"--user-data-dir={tmp_path}", allowed]
    browser = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
    cleanup.callback(browser.wait)
    cleanup.callback(os.killpg, browser.pid, signal.SIGKILL)

    seen = dict(reports.get(timeout=90) for _ in (allowed, other))
    for name in apis:
        assert seen[allowed][name] == READABLE, name
        assert seen[other][name] == dict.fromkeys(READABLE, "blocked"), name
