"""What longrun makes of the way in which a server is started and stopped."""

import signal
import sys

from tests.http.harness import Api, over_http
from tests.stacks.apps.work import TOKEN, Task
from tests.support.processes import Server, eventually, free_port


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
