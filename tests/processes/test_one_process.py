"""The memory store serves one process, however the server was told to run several."""

import shlex
from contextlib import suppress
from http.client import HTTPException

import pytest

from tests.support.processes import eventually

REFUSAL = "serves one process"
NO_ANSWER = (OSError, HTTPException)


@pytest.fixture
def prepare(deploy, tmp_path):
    """Prepares a server, whose command may name a file that asks for `workers`."""
    site = deploy("memory://")

    def prepare(command, workers):
        for name in ("gunicorn.conf.py", "hypercorn.toml"):
            (tmp_path / name).write_text(f"workers = {workers}")
        return site, site.prepare(*command.format(folder=tmp_path).split())

    return prepare


@pytest.mark.parametrize(
    "command",
    [
        "gunicorn --config {folder}/gunicorn.conf.py",
        "gunicorn-asgi --config {folder}/gunicorn.conf.py",
        "gunicorn -w 2 --reload",
        "gunicorn-asgi -w 2 --reload",
        "uvicorn --workers 2",
        "hypercorn --config {folder}/hypercorn.toml",
        "granian-asgi --workers 2",
        "granian-wsgi --workers 2",
    ],
)
def test_several_workers_are_refused_before_a_job_runs(prepare, command):
    site, service = prepare(command, workers=2)

    def ask_for_a_job():
        with suppress(*NO_ANSWER):
            service.submit("job").reply(timeout=0.5)

    def is_settled():
        ask_for_a_job()
        return REFUSAL in service.output or site.runs("job")

    service.launch()  # It may never listen.
    eventually(is_settled, timeout=30)
    for _ in range(3):  # The worker that did not complain must refuse too.
        ask_for_a_job()
    assert site.runs("job") == 0
    assert REFUSAL in service.output


@pytest.mark.parametrize(
    "command", ["gunicorn-asgi --config {folder}/gunicorn.conf.py", "hypercorn", "granian-asgi"]
)
def test_one_worker_under_a_master_is_served(prepare, command):
    _, service = prepare(command, workers=1)
    assert service.start().run("job").status == 200
    assert REFUSAL not in service.output


def test_two_servers_that_one_parent_started_are_both_served(deploy):
    site = deploy("memory://")
    first, second = site.prepare(), site.prepare()
    first.command = [
        "sh",
        "-c",
        f"{shlex.join(first.command)} & {shlex.join(second.command)} & wait",
    ]
    first.start()
    eventually(lambda: second.url in first.output, timeout=60)
    assert [it.run("job").status for it in (first, second, first)] == [200] * 3
    assert REFUSAL not in first.output
