"""Functions and servers, each in a process of its own."""

import gc
import multiprocessing
import os
import shutil
import signal
import socket
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, cast

import uvicorn


def find_program(*names: str) -> str:
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"install {' or '.join(names)}, and put it on the PATH"
    return path


@contextmanager
def spawned(main: Callable[..., object], *args: object) -> Iterator[int]:
    """Yields the pid of a new interpreter, whose heap holds only what `main` imports."""
    process = multiprocessing.get_context("spawn").Process(target=main, args=args)
    process.start()
    try:
        yield cast(int, process.pid)
    finally:
        process.kill()
        process.join()


class Server(NamedTuple):
    url: str
    port: int
    pids: list[int]


@contextmanager
def serving(make_app: Callable[[], Any], workers: int = 1) -> Iterator[Server]:
    """uvicorn on loopback. The block starts once every worker has run the app's lifespan."""
    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as listener:
        pipes = [multiprocessing.Pipe() for _ in range(workers)]
        pids = [stack.enter_context(spawned(_serve, make_app, listener, it)) for _, it in pipes]
        for ours, theirs in pipes:
            theirs.close()
            ours.recv()
        port = listener.getsockname()[1]
        yield Server(f"http://127.0.0.1:{port}", port, pids)


def _serve(make_app: Callable[[], Any], listener: socket.socket, pipe: Connection) -> None:
    async def say_ready() -> None:
        pipe.send("ready")

    settings: dict[str, Any] = {"loop": "uvloop", "http": "httptools", "backlog": 4096}
    settings |= {"access_log": False, "log_level": "warning", "timeout_keep_alive": 300}
    config = uvicorn.Config(make_app(), callback_notify=say_ready, timeout_notify=3600, **settings)
    uvicorn.Server(config).run([listener])


class Child:
    """Runs `main(pipe)` in a fork, and sends back its result or its traceback.

    The fork leads a process group, so the processes that it starts pause and end with it.
    """

    def __init__(self, main: Callable[[Connection], object]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_run_child, args=(main, theirs)
        )
        self._process.start()
        theirs.close()
        self._group = cast(int, self._process.pid)
        os.setpgid(self._group, self._group)
        self.pipe.send("start")

    def receive(self, patience: float) -> Any:
        assert self.pipe.poll(patience), f"no answer within {patience:g} s"
        if isinstance(message := self.pipe.recv(), ChildProcessError):
            raise message
        return message

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._group, number)

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self._process.join()
        self.pipe.close()


def _run_child(main: Callable[[Connection], object], pipe: Connection) -> None:
    pipe.recv()  # Start nothing before this process leads its group.
    gc.freeze()  # Or each full collection would walk through all the peers' modules.
    try:
        pipe.send(main(pipe))
    except Exception:
        pipe.send(ChildProcessError(traceback.format_exc()))
    signal.pause()  # The parent ends the whole group.
