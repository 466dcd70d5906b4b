from functools import partial

import psycopg
import pytest

from tests.http.harness.fixtures import *  # noqa: F403
from tests.http.harness.stacks import asgi_stack
from tests.processes.conftest import deploy  # noqa: F401
from tests.support.postgres_setups import HOSTILE, PgBouncer, PostgresProxy, new_database


@pytest.fixture(scope="package")
def pgbouncer(postgres_server):
    with PgBouncer(postgres_server) as pooler:
        yield pooler


@pytest.fixture(scope="package")
def hostile_url(postgres_server):
    return new_database(postgres_server, "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0", **HOSTILE)


@pytest.fixture(params=["pgbouncer", "hostile"])
def store_url(request):
    if request.param == "pgbouncer":
        pooler = request.getfixturevalue("pgbouncer")
        return pooler.instead_of(request.getfixturevalue("postgres_url"))
    url = request.getfixturevalue("hostile_url")
    with psycopg.connect(url, autocommit=True, options="-c statement_timeout=0") as connection:
        connection.execute("SET lock_timeout = 0; DROP SCHEMA IF EXISTS longrun CASCADE")
    return url


@pytest.fixture
def stack():
    return partial(asgi_stack, "asyncio")


@pytest.fixture
def proxy(postgres_server, postgres_url):
    with PostgresProxy(postgres_server) as proxy:
        yield proxy
