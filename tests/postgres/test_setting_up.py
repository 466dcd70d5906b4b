"""Logging in, rights, and the schema."""

import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import psycopg
import pytest

from longrun import Jobs, Kind, MissingExtra, StoreMisconfigured, StoreUnavailable
from longrun.stores import open_store
from longrun.stores.postgres import ddl, schema
from tests.cli.conftest import LONGRUN
from tests.support.postgres_server import PostgresServer
from tests.support.postgres_setups import new_database
from tests.support.processes import PROJECT_ROOT, free_port


def run_a_job(url):
    with Jobs(url) as jobs:
        return jobs.run(Kind("sum"), sum, [1, 2]).result


def execute(url, script):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(script)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="module")
def guarded():
    """A server that wants passwords, and also listens on a socket in its `sockets`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "hba").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all banned 127.0.0.1/32 reject\n"
            "host all all 127.0.0.1/32 scram-sha-256\nlocal all all trust\n"
        )
        with PostgresServer("-c", f"hba_file={folder}/hba", "-k", folder) as server:
            server.sockets = name
            server.admin("CREATE ROLE ann LOGIN PASSWORD 'hunter2@/'")
            server.admin("CREATE ROLE locked PASSWORD 'hunter2'")
            server.admin("CREATE DATABASE shop OWNER ann")
            yield server


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ann:hunter2%40%2F@{host}/shop?sslmode=disable&application_name=shop",
        "postgresql+psycopg2://ann:hunter2@/@{host}/shop?options=-c+search_path%3Dapp",
        "postgresql+psycopg://ann:hunter2@/@/shop?host=127.0.0.1:{closed}&host={host}",
        "postgresql+asyncpg://ann:hunter2@/@{host}/shop?ssl=prefer",
        "postgis://ann:hunter2@/@127.0.0.1:{closed},{host}/shop?conn_max_age=600",
        "postgresql://ann@/shop?host={sockets}&port={port}",
    ],
)
def test_the_apps_own_url_works(guarded, url):
    host = f"127.0.0.1:{guarded.port}"
    places = {"host": host, "port": guarded.port, "closed": free_port(), "sockets": guarded.sockets}
    assert run_a_job(url.format(**places)) == 3


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ann:hunter2@{host}/shop", 'password authentication failed for user "ann"'),
        ("ann@{host}/shop", "no password supplied"),
        ("nobody:hunter2@{host}/shop", 'failed for user "nobody"'),
        ("nobody:hunter2@/shop?host={sockets}&port={port}", 'role "nobody" does not exist'),
        ("ann:hunter2@/@{host}/typo", 'database "typo" does not exist'),
        ("locked:hunter2@{host}/shop", "not permitted to log in"),
        ("banned:hunter2@{host}/shop", "pg_hba.conf"),
        ("ann:hunter2@/@{host}/shop?sslmode=require", "does not support SSL"),
        ("ann:hunter2@/@{host}/shop?sslmode=always", "sslmode"),
        ("ann:hunter2@/@{host}/shop?connect_timeout=soon", "connect_timeout"),
        ("ann:hunter2@/@{host}/shop?options=-c+typo=1", "typo"),
        ("ann:hunter2@/@{host}/shop?options=-c+default_transaction_read_only=on", "read-only"),
    ],
)
def test_a_wrong_setting_is_named_and_the_password_is_not(guarded, url, cause):
    places = {"host": f"127.0.0.1:{guarded.port}", "port": guarded.port, "sockets": guarded.sockets}
    # A server that is read-only may be in the middle of a failover.
    kind = StoreUnavailable if cause == "read-only" else StoreMisconfigured
    with pytest.raises(kind, match=cause) as caught:
        run_a_job("postgresql://" + url.format(**places))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert not caught.value.may_have_landed


def test_a_server_that_is_away_is_no_misconfiguration():
    with pytest.raises(StoreUnavailable, match="refused") as caught:
        run_a_job(f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/shop")
    assert not isinstance(caught.value, StoreMisconfigured)
    assert not caught.value.may_have_landed


def test_a_path_is_not_read_as_the_cause(tmp_path):
    with pytest.raises(StoreUnavailable, match="certificates") as caught:
        run_a_job(f"postgresql:///shop?host={tmp_path}/certificates")
    assert not isinstance(caught.value, StoreMisconfigured)


def test_a_role_that_may_create_nothing_works_once_the_ddl_is_applied(postgres_server):
    owners_url = new_database(postgres_server)
    postgres_server.admin('CREATE ROLE "the-app" LOGIN')
    url = owners_url.replace("postgres@", "the-app@")
    with pytest.raises(StoreMisconfigured, match="`longrun schema --role the-app`"):
        run_a_job(url)

    def apply_ddl(*options):
        command = [*LONGRUN, "schema", *options]
        execute(owners_url, subprocess.check_output(command, cwd=PROJECT_ROOT, text=True))

    apply_ddl()
    with pytest.raises(StoreMisconfigured, match="permission denied for schema longrun"):
        run_a_job(url)
    apply_ddl("--role", "the-app")
    assert run_a_job(url) == 3


def test_a_role_needs_only_an_empty_schema_of_its_own(postgres_server):
    url = new_database(postgres_server)
    execute(url, "CREATE ROLE tenant LOGIN; CREATE SCHEMA longrun AUTHORIZATION tenant")
    assert run_a_job(url.replace("postgres@", "tenant@")) == 3
    outside = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    assert execute(url, outside) == []


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (
            "CREATE TABLE longrun.format (revision, version, oldest_served) AS SELECT 99, 99, 2",
            "format 99, from a newer longrun",
        ),
        ("CREATE TABLE longrun.format ()", "another program's"),
        ("CREATE TABLE longrun.jobs ()", "another program's"),
    ],
)
def test_a_schema_that_is_not_ours_is_refused_and_left_alone(postgres_server, tables, cause):
    url = new_database(postgres_server)
    execute(url, f"CREATE SCHEMA longrun; {tables}")
    with pytest.raises(StoreMisconfigured, match=cause):
        run_a_job(url)
    assert execute(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'longrun'") == [(1,)]


def test_a_look_into_the_wrong_database_creates_nothing(postgres_server):
    url = new_database(postgres_server)
    with pytest.raises(StoreMisconfigured, match="no store"):
        run_a_job(open_store(url, create=False))
    assert execute(url, "SELECT to_regnamespace('longrun')") == [(None,)]


def test_a_new_revision_replaces_the_functions(postgres_server, monkeypatch):
    url = new_database(postgres_server)
    execute(url, ddl() + "DROP FUNCTION longrun.claim")
    with pytest.raises(StoreMisconfigured, match="has been altered"):
        run_a_job(url)
    monkeypatch.setattr(schema, "REVISION", schema.REVISION + 1)
    assert run_a_job(url) == 3


def test_an_older_worker_uses_a_newer_schema_and_leaves_it_alone(postgres_server):
    url = new_database(postgres_server)
    execute(url, ddl() + "INSERT INTO longrun.format VALUES (99, 99, 1)")
    assert run_a_job(url) == 3
    with pytest.raises(psycopg.Error, match="newer longrun"):
        execute(url, ddl())


def test_a_schema_that_is_dropped_under_a_process_is_made_again(postgres_server):
    url = new_database(postgres_server)
    with Jobs(url) as jobs:
        execute(url, "DROP SCHEMA longrun CASCADE")
        assert jobs.run(Kind("sum"), sum, [1, 2]).result == 3


# Forked, since 16 interpreters would take seconds to start and then not be simultaneous.
SIXTEEN = """
import multiprocessing, sys
from longrun import Jobs, Kind

def run(barrier):
    barrier.wait()
    with jobs:
        assert jobs.run(Kind("sum", max_running=16), sum, [1, 2]).result == 3

jobs, forks = Jobs(sys.argv[1]), multiprocessing.get_context("fork")
barrier = forks.Barrier(16)
workers = [forks.Process(target=run, args=[barrier]) for _ in range(16)]
[it.start() for it in workers]
[it.join() for it in workers]
print([it.exitcode for it in workers])
"""


@pytest.mark.parametrize("is_pooled", [False, True])
def test_sixteen_processes_start_at_once_on_an_empty_database(
    postgres_server, pgbouncer, is_pooled
):
    url = new_database(postgres_server, default_transaction_isolation="serializable")
    command = [sys.executable, "-c", SIXTEEN, pgbouncer.instead_of(url) if is_pooled else url]
    assert subprocess.check_output(command, cwd=PROJECT_ROOT, text=True) == f"{[0] * 16}\n"
    assert execute(url, "SELECT count(*) FROM longrun.jobs WHERE state = 'completed'") == [(16,)]


def test_without_psycopg_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "longrun.stores.postgres", None)
    with pytest.raises(MissingExtra, match="'postgres' extra"):
        open_store("postgresql://")
