"""One browser and one server of each framework serve all the tests."""

import os
import sys
from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import Server, eventually, free_port, require_program

SERVERS = {
    "django": "gunicorn --threads 16 --bind 127.0.0.1:{port}",
    "flask": "gunicorn --threads 16 --bind 127.0.0.1:{port}",
    "fastapi": "uvicorn --port {port}",
}
expect.set_options(timeout=15_000)


@pytest.fixture(scope="package")
def chromium():
    program = require_program("chromium", "chromium-browser", "google-chrome")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[only_loopback, "--no-proxy-server"]
        )


@pytest.fixture(scope="package")
def window_with(chromium):
    """Opening a window costs as much as a test does, so a blank tab keeps it for the next one."""

    @cache
    def window_with(java_script):
        context = chromium.new_context(java_script_enabled=java_script)
        context.set_default_timeout(15_000)
        context.new_page()
        return context

    return window_with


@pytest.fixture(scope="package")
def site_of(tmp_path_factory):
    started = {}

    def site_of(framework):
        if framework not in started:
            port, folder = free_port(), tmp_path_factory.mktemp(framework)
            command = SERVERS[framework].format(port=port).split()
            command = [sys.executable, "-m", *command, f"tests.browsers.on_{framework}:app"]
            site = cleanup.enter_context(Server(command, port, env={"SHOP_FOLDER": str(folder)}))
            site.folder, started[framework] = folder, site
        return started[framework]

    with ExitStack() as cleanup:
        yield site_of


class Person:
    """Somebody who is logged in and at the site's home page. Their work waits for `finish`."""

    def __init__(self, context, site):
        self.site = site
        self.context = context
        self._case = site.folder / os.urandom(8).hex()
        context.add_cookies([{"name": "case", "value": self._case.name, "url": site.url}])
        context.request.get(f"{site.url}/login?user={self._case.name}", timeout=60_000)
        self.tab = context.new_page()
        self.tab.goto(site.url)

    @property
    def runs(self):
        runs = self._case.with_suffix(".runs")
        return len(runs.read_text()) if runs.exists() else 0

    def click(self, name):
        self.tab.get_by_text(name, exact=True).click(no_wait_after=True)

    def sees(self, text, tab=None):
        expect((tab or self.tab).locator("body")).to_contain_text(text)

    def finish(self):
        self._case.with_suffix(".go").touch()

    def hold_again(self):
        eventually(self._case.with_suffix(".end").exists)
        self._case.with_suffix(".go").unlink()


@pytest.fixture(params=SERVERS)
def framework(request):
    return request.param


@pytest.fixture
def java_script():
    return True


@pytest.fixture
def person(window_with, site_of, framework, java_script):
    context = window_with(java_script)
    context.clear_cookies()
    person = Person(context, site_of(framework))
    yield person
    for tab in context.pages[1:]:
        tab.close()
    person.finish()
