"""Each framework on a real server, in a process of its own."""

import sys
import uuid
from dataclasses import replace

import pytest

from tests.http.harness import Api, over_http
from tests.stacks.apps.work import TOKEN, Task
from tests.stacks.served.pairs import PAIRS
from tests.support.processes import Server, eventually, free_port


class Site(Api):
    """Sends every request under the pair's mount prefix, with the known credential."""

    def __init__(self, pair, server):
        send = over_http(server.port)
        super().__init__(None, lambda sent: send(replace(sent, target=pair.mount + sent.target)))
        self.pair = pair
        self.server = server

    def request(self, method, target, *, token=TOKEN, **options):
        return super().request(method, target, token=token, **options)

    def get(self, target, **options):
        return self.request("GET", target, **options)

    def post(self, target, **options):
        return self.request("POST", target, **options)


def pytest_generate_tests(metafunc):
    """Run a test on every pair, or on those that its `only` decorator names."""
    wanted = getattr(metafunc.function, "stack_words", None)
    names = [name for name, pair in PAIRS.items() if not wanted or pair.is_any_of(wanted)]
    metafunc.parametrize("pair_name", names)


@pytest.fixture(scope="package")
def sites():
    started = {}
    yield started
    for site in started.values():
        site.close()
        site.server.__exit__()


@pytest.fixture
def site(sites, pair_name):
    if pair_name not in sites:
        pair, port = PAIRS[pair_name], free_port()
        command = [sys.executable, "-m", *pair.command.format(port=port).split()]
        env = {"DJANGO_SETTINGS_MODULE": "tests.stacks.apps.on_django", **pair.env}
        sites[pair_name] = site = Site(pair, Server(command, port, env=env).start())
        eventually(lambda: site.get("/jobs").status == 200)
    return sites[pair_name]


@pytest.fixture
def new_task(tmp_path):
    tasks = []

    def new_task():
        tasks.append(Task(tmp_path / uuid.uuid4().hex))
        return tasks[-1]

    yield new_task
    for task in tasks:
        task.release()


@pytest.fixture
def task(new_task):
    return new_task()


@pytest.fixture
def key():
    return uuid.uuid4().hex
