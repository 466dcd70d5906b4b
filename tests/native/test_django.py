"""Runs the project in `shop` as its developers would."""

import os
import subprocess
import sys

import pytest
from django.test import override_settings
from django.test.utils import setup_test_environment, teardown_test_environment

from longrun import ConfigError, Jobs, Kind
from longrun.django import database
from tests.stacks import django_project
from tests.support.postgres_server import PostgresServer
from tests.support.processes import PROJECT_ROOT


def run(folder, *arguments, settings="tests.native.shop.settings"):
    own = {"DJANGO_SETTINGS_MODULE": settings, "SHOP_FOLDER": str(folder)}
    env = {**os.environ, **own, "PYTHONPATH": f"{PROJECT_ROOT}{os.pathsep}{folder}"}
    command = [sys.executable, "-m", *arguments]
    ran = subprocess.run(command, cwd=PROJECT_ROOT, env=env, capture_output=True, text=True)
    return ran.returncode, ran.stdout + ran.stderr


def test_with_djangos_runner(tmp_path):
    code, said = run(tmp_path, "django", "test", "tests.native.shop.cases")
    assert code == 0 and "Ran 17 tests" in said and "no effect" not in said, said
    assert not [*tmp_path.iterdir()]


def test_with_pytest_django(tmp_path):
    plugins = ["-ppytest_django.plugin", "-plongrun.django.fixtures", "-pno:cacheprovider"]
    options = ["-c", os.devnull, "--rootdir=.", "--disable-plugin-autoload", *plugins]
    code, said = run(tmp_path, "pytest", *options, "tests/native/shop/with_pytest.py")
    assert code == 0 and "4 passed" in said, said
    assert not [*tmp_path.iterdir()]


def test_system_checks_find_marks_without_effect(tmp_path):
    (tmp_path / "forgetful.py").write_text(
        "from tests.native.shop.settings import *\n"
        "from longrun import as_job\n"
        "WSGI_APPLICATION = None\n"
        "@as_job()\n"
        "def orphan(request): ...\n"
    )
    code, said = run(tmp_path, "django", "check", settings="forgetful")
    assert code == 1 and "longrun.E002" in said, said
    assert said.count("longrun.W001") == 1 and "@as_job on forgetful.orphan" in said, said


@pytest.mark.filterwarnings("ignore:Overriding setting DATABASES")
@pytest.mark.parametrize("when", ["before", "after"])
def test_database_is_in_memory_under_the_test_runner(when):
    django_project.configure()
    own = {"ENGINE": "django.db.backends.postgresql", "NAME": "shop", "HOST": "/nowhere"}
    with override_settings(DATABASES={"default": own}):
        early = Jobs(database())  # As when a module is imported by `conftest.py`.
        setup_test_environment()
        try:
            jobs = early if when == "before" else Jobs(database())
            job = jobs.run(Kind("sum"), sum, [1, 2])
        finally:
            teardown_test_environment()
    assert jobs.get(job.id).result == 3
    jobs.close()


@pytest.mark.filterwarnings("ignore:Overriding setting DATABASES")
def test_database_is_the_projects_own(monkeypatch):
    django_project.configure()
    monkeypatch.setattr("django.core.mail.outbox", [], raising=False)  # A site may keep mail so.
    with pytest.raises(ConfigError, match="needs PostgreSQL"):
        database()
    with pytest.raises(ConfigError, match="no alias 'other'"):
        database("other")
    with PostgresServer() as server:
        server.admin('CREATE ROLE "an owner"')
        server.admin('CREATE DATABASE "a/b & c+d" OWNER "an owner"')
        own = {"ENGINE": "django.db.backends.postgresql", "NAME": "a/b & c+d", "USER": "postgres"}
        own |= {"HOST": "127.0.0.1", "PORT": server.port, "PASSWORD": "p@ss/?"}
        own["OPTIONS"] = {"pool": {"min_size": 2}, "sslmode": "disable", "assume_role": "an owner"}
        with override_settings(DATABASES={"default": own}):
            stores = database(), database()
        with Jobs(stores[0]) as first, Jobs(stores[1]) as second:
            assert second.get(first.run(Kind("sum"), sum, [1, 2]).id).result == 3
            assert ("a/b & c+d",) in server.admin("SELECT datname FROM pg_stat_activity")
