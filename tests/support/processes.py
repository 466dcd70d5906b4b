"""Real servers on loopback, each in a process group of its own."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, timeout=15.0, every=0.02):
    """The first true value of `check()`."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {check}"
        time.sleep(every)
    return value


def require_program(*names):
    """The path of the first of these programs. Without one a test skips, or in CI fails."""
    search = os.environ["PATH"] + os.pathsep + "/usr/sbin"
    for name in names:
        if path := shutil.which(name, path=search):
            return path
    reason = f"needs {' or '.join(names)} on the PATH"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


class Server:
    """A command that listens on `port`. As a context manager it starts, and is killed after."""

    def __init__(self, command, port, *, env=None, cwd=PROJECT_ROOT):
        self.command = [str(part) for part in command]
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.process = None
        self._env = {**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})}
        self._cwd = cwd
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115

    @property
    def output(self):
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def launch(self):
        self.process = subprocess.Popen(
            self.command,
            env=self._env,
            cwd=self._cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def start(self):
        self.launch()
        try:
            eventually(self._is_listening, timeout=60)
        except BaseException:
            self.kill()
            raise
        return self

    def signal(self, number):
        """Signal the server and all its workers."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def terminate(self, timeout=40):
        """Stop it as a deploy would, and return its exit status."""
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None, f"{self.command} ended:\n{self.output}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._log.close()
