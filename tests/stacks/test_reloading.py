"""A development server that restarts on an edit does not sit out the drain."""

import sys
import time
from concurrent.futures import wait
from http.client import HTTPException

import pytest

from tests.http.harness import Api, over_http
from tests.stacks.apps.work import TOKEN, Task
from tests.support.processes import PROJECT_ROOT, Server, eventually, free_port

FLASK = "from tests.stacks.apps.on_flask import app"
FASTAPI = "from tests.stacks.apps.on_fastapi import app"
DJANGO = "from tests.stacks.apps.on_django import wsgi; app = wsgi()"
SETTINGS = "from tests.stacks.apps.on_django import *; WSGI_APPLICATION = 'edited.app'"
RELOADERS = {
    "runserver": (DJANGO, "django runserver {port} --settings settings"),
    "flask": (FLASK, "flask --app edited run --reload --port {port}"),
    "uvicorn": (FASTAPI, "uvicorn edited:app --reload --port {port}"),
    "gunicorn": (FLASK, "gunicorn edited:app --reload --bind 127.0.0.1:{port} --no-control-socket"),
}
HALF_THE_DRAIN = 12
EDIT_EVERY = 4


@pytest.mark.parametrize(("code", "command"), RELOADERS.values(), ids=RELOADERS)
def test_new_code_serves_long_before_a_running_job_would_have_drained(tmp_path, code, command):
    port, task, edited = free_port(), Task(tmp_path / "task"), tmp_path / "edited.py"
    edited.write_text(code)
    (tmp_path / "settings.py").write_text(SETTINGS)
    command = [sys.executable, "-m", *command.format(port=port).split()]
    api = Api(None, over_http(port))

    def is_new():
        """The store is in memory, so only a new process does not know the job."""
        try:
            return api.poll(job_id, token=TOKEN).status == 404
        except (OSError, HTTPException):
            return False

    with Server(command, port, env={"PYTHONPATH": str(PROJECT_ROOT)}, cwd=tmp_path) as server:
        job_id = api.start(f"/work/deaf?task={task.path}", token=TOKEN)
        eventually(lambda: task.notes)
        time.sleep(0.5)  # For the watcher's first look. If it was later, the next edit is seen.
        restarted = api.later(eventually, is_new, timeout=HALF_THE_DRAIN + 1, every=0.1)
        for _ in range(HALF_THE_DRAIN // EDIT_EVERY):
            edited.write_text(f"{edited.read_text()}\n")
            if wait([restarted], EDIT_EVERY).done:
                break
        assert restarted.done(), server.output
        assert restarted.result()
        assert api.post("/work/text", token=TOKEN).status == 200
