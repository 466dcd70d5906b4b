"""Django's connections to a real PostgreSQL."""

import uuid

import pytest
from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.db import connections
from django.http import HttpResponse
from django.urls import path
from werkzeug.test import Client

from longrun import Caller, asgi, wsgi
from tests.frameworks.serving import django_site, longrun_for
from tests.support.postgres_server import PostgresServer
from tests.support.processes import eventually


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=[0, None], ids=["per request", "persistent"])
def site(request, postgres, cleanup, monkeypatch):
    alias = uuid.uuid4().hex

    def query(*_):
        with connections[alias].cursor() as cursor:
            cursor.execute("SELECT 'acme'")
            return cursor.fetchone()[0]

    def count_connections():
        mine = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
        return postgres.admin(mine, alias)[0][0]

    cleanup.enter_context(django_site(path("<name>", lambda _, name: HttpResponse(query()))))
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "postgres"}
    database |= {"HOST": "127.0.0.1", "PORT": postgres.port, "CONN_MAX_AGE": request.param}
    database |= {"OPTIONS": {"application_name": alias}}
    monkeypatch.setitem(connections.settings, alias, connections.settings["default"] | database)
    return query, count_connections


@pytest.mark.parametrize("stack", ["wsgi", "asgi", "asgi with an async identify"])
def test_identify_and_jobs_ride_out_a_restart_and_leave_no_connection(postgres, site, serve, stack):
    query, count_connections = site

    async def identify_later(request):
        return Caller(await sync_to_async(query)())

    identify = identify_later if "async" in stack else lambda request: Caller(query())
    longrun = longrun_for("POST /exports", identify=identify)
    adapter, handler = (wsgi, WSGIHandler) if stack == "wsgi" else (asgi, ASGIHandler)
    api = serve(adapter.LongrunMiddleware(handler(), longrun), longrun)

    assert api.post().body == b"acme"
    eventually(lambda: count_connections() == 0)
    postgres.restart()
    assert api.post().body == b"acme"
    eventually(lambda: count_connections() == 0)


def test_identify_replaces_a_dead_connection_that_an_ordinary_request_kept(postgres, site):
    query, count_connections = site
    longrun = longrun_for("POST /exports", identify=lambda request: Caller(query()))
    # It stays on one thread, as a sync worker does.
    client = Client(wsgi.LongrunMiddleware(WSGIHandler(), longrun))
    assert client.get("/ordinary", buffered=True).text == "acme"
    postgres.restart()
    assert client.post("/exports").text == "acme"
    eventually(lambda: count_connections() == 0)
