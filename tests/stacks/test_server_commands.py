"""What longrun makes of the way in which a server is started and stopped."""

import signal
import sys

import pytest

from longrun import ConfigError, Longrun, asgi, single_account, wsgi
from tests.http.harness import Api, over_http
from tests.stacks.apps.work import TOKEN, Task
from tests.support.processes import Server, eventually, free_port


@pytest.mark.parametrize("adapter", [asgi, wsgi])
@pytest.mark.parametrize(
    ("command", "concurrency", "is_refused"),
    [
        ("bin/uvicorn app:app --workers 4", "", True),
        ("lib/granian/__main__.py --workers=2 app:app", "", True),
        ("hypercorn -w2 app:app", "", True),
        ("uvicorn app:app", "3", True),
        ("uvicorn app:app --workers 1", "3", False),
        ("uvicorn app:app --workers 4 --reload", "", False),
        ("hypercorn app:app", "3", False),
        ("own_script.py --workers 4", "3", False),
    ],
)
def test_the_memory_store_is_refused_on_several_workers(
    monkeypatch, adapter, command, concurrency, is_refused
):
    monkeypatch.setattr(sys, "argv", command.split())
    monkeypatch.setenv("WEB_CONCURRENCY", concurrency)
    longrun = Longrun("memory://", identify=single_account())
    if is_refused:
        with pytest.raises(ConfigError, match="serves one process"):
            adapter.LongrunMiddleware(print, longrun)
    else:
        assert adapter.LongrunMiddleware(print, longrun).longrun is longrun


def test_waitress_drains_on_sigterm_and_then_dies_of_it(tmp_path):
    port, task = free_port(), Task(tmp_path / "task")
    command = f"-m waitress --listen 127.0.0.1:{port} tests.stacks.apps.on_flask:app"
    with Server([sys.executable, *command.split()], port) as server:
        api = Api(None, over_http(port))
        api.start(f"/work/block?task={task.path}", token=TOKEN)
        server.signal(signal.SIGTERM)
        eventually(lambda: api.post("/work/text", token=TOKEN).status == 503)
        task.release()
        assert server.process.wait(30) == -signal.SIGTERM
    assert task.notes == ["started", "finished"]
