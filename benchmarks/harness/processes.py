"""Servers on loopback, and functions run in a process of their own."""

import contextlib
import gc
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self, cast

from benchmarks.harness.checks import BenchmarkFailed, no_errors_from_longrun, require
from benchmarks.harness.environment import PROJECT

_FORKING = multiprocessing.get_context("fork")


def find_program(*names: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise BenchmarkFailed(f"install {' or '.join(names)}, and put it on the PATH")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(
    command: Sequence[object], *, port: int | None = None, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command for the length of the block, which starts once it listens on `port`."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [str(part) for part in command],
            cwd=PROJECT,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            while port is not None and not _is_listening(port):
                require(process.poll() is None, f"{command[0]} to start")
                time.sleep(0.02)
            yield process
        except Exception as error:
            log.seek(0)
            error.add_note(f"{command} said:\n{log.read()[-2000:].decode(errors='replace')}")
            raise
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(3)
            process.kill()
            process.wait()


class Server(NamedTuple):
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@contextlib.contextmanager
def uvicorn(make_app: Callable[[], object], store: str, *, workers: int = 1) -> Iterator[Server]:
    """Serve an app in a new process, where `served_store()` gives it the store."""
    port, factory = free_port(), f"{make_app.__module__}:{make_app.__name__}"
    command = [sys.executable, "-m", "uvicorn", factory, "--factory", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--workers", str(workers), "--backlog", "4096"]
    command += ["--loop", "uvloop", "--http", "httptools", "--no-access-log"]
    command += ["--timeout-keep-alive", "300"]
    with running(command, port=port, env={"BENCHMARK_STORE": store}) as process:
        yield Server(port, process.pid)


def served_store() -> str:
    return os.environ["BENCHMARK_STORE"]


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Child:
    """Runs `main(pipe)` in a fork, and sends back its result or its traceback.

    The fork leads a process group, so the servers that it starts pause and end with it.
    """

    def __init__(self, main: Callable[[Connection], object]) -> None:
        self._pipe, theirs = _FORKING.Pipe()
        self._process = _FORKING.Process(target=_run_child, args=(main, theirs))
        self._process.start()
        theirs.close()
        self._group = cast(int, self._process.pid)
        os.setpgid(self._group, self._group)
        self.send("start")

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def receive(self, patience: float = 300) -> Any:
        require(self._pipe.poll(patience), f"an answer within {patience:g} s")
        message = self._pipe.recv()
        if isinstance(message, BenchmarkFailed):
            raise message
        return message

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._group, number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGKILL)
        self._process.join()
        self._pipe.close()


def _run_child(main: Callable[[Connection], object], pipe: Connection) -> None:
    pipe.recv()  # Start nothing before this process leads its group.
    gc.freeze()  # Or each full collection would walk through all the peers' modules.
    try:
        with no_errors_from_longrun():
            result = main(pipe)
    except Exception:
        result = BenchmarkFailed(traceback.format_exc())
    pipe.send(result)
    signal.pause()  # The parent ends the whole group.
