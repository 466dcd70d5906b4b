"""A client that openapi-python-client makes from the document, against the real app."""

import importlib
import json
import subprocess
import sys

import flask
import pytest
from fastapi import FastAPI, HTTPException

from longrun import Limit, Longrun, Route, asgi, bearer_token, wsgi
from longrun.openapi import add_to_fastapi, describe
from tests.stacks import servers
from tests.support.processes import require_program

UNDECLARED = [400, 401, 404, 408, 409, 410, 413, 429, 500, 503]


def on_fastapi(longrun):
    """Its errors are JSON, and the page for a crash is text."""
    app = FastAPI()
    add_to_fastapi(app, longrun)

    @app.post("/export.{format}", operation_id="export", responses={404: {"description": "None"}})
    def export(format: str, status: int):
        if status == 500:
            raise RuntimeError("broken")
        if status != 200:
            raise HTTPException(status, "the app's own")
        return {"format": format}

    app.post("/count")(lambda: 1)

    return app.openapi(), servers.on_uvicorn(asgi.LongrunMiddleware(app, longrun))


def on_flask(longrun):
    """Its errors are HTML, and one job route answers JSON and the other a file."""
    app = flask.Flask(__name__)

    @app.post("/export.<format>")
    def export(format):
        status = flask.request.args.get("status", type=int)
        return "name\nAda\n" if status == 200 else flask.abort(status, "the app's own")

    app.post("/count", endpoint="count")(lambda: "1")

    def operation(name, media_type, **schema):
        content = {media_type: {"schema": schema}}
        return {"operationId": name, "responses": {"200": {"description": "", "content": content}}}

    parameters = [
        {"name": "format", "in": "path", "required": True, "schema": {"type": "string"}},
        {"name": "status", "in": "query", "required": True, "schema": {"type": "integer"}},
    ]
    paths = {
        "/count": {"post": operation("count", "application/json", type="integer")},
        "/export.{format}": {
            "post": operation("export", "text/csv", type="string") | {"parameters": parameters}
        },
    }
    spec = {"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths}
    return describe(spec, longrun), servers.on_waitress(wsgi.LongrunMiddleware(app, longrun))


@pytest.mark.parametrize("framework", [on_fastapi, on_flask])
def test_no_answer_crashes_it(framework, tmp_path, monkeypatch):
    longrun = Longrun(
        "memory://",
        identify=bearer_token({"secret": "acme"}),
        routes=[Route("POST /export.{format}"), Route("POST /count")],
        limits=[Limit("999/hour")],
    )
    document, server = framework(longrun)
    name = f"client_{framework.__name__}"
    (tmp_path / "api.json").write_text(json.dumps(document))
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = f"--path api.json --config config.json --meta none --output-path {name}"
    generator = require_program("openapi-python-client")
    subprocess.run([generator, "generate", *options.split()], cwd=tmp_path, check=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    package, export, get_job = (
        importlib.import_module(name + it)
        for it in ("", ".api.default.export", ".api.background_jobs.get_job")
    )

    with server as port, package.AuthenticatedClient(f"http://127.0.0.1:{port}", "secret") as api:
        for status in [200, *UNDECLARED]:
            first = export.sync_detailed("csv", client=api, status=status)
            poll = get_job.sync_detailed(first.headers["X-Job-Id"], client=api)
            assert first.status_code == poll.status_code == status
            if status not in (200, 404, 500):
                assert "s own" in str(first.parsed) and "s own" in str(poll.parsed)
        running = export.sync("csv", client=api, status=200, prefer="respond-async")
        assert running.status == "running" and len(running.job_id) == 32
        missing = get_job.sync("0" * 32, client=api)
        assert (missing.error if framework is on_fastapi else json.loads(missing)["error"]) == (
            "job_not_found"
        )
        longrun.close()
