"""`longrun.django` on real servers, with a database in a file."""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from django.core.management import call_command
from django.db import connection, connections
from django.db.backends.signals import connection_created
from django.http import HttpResponse
from django.test import Client, override_settings
from starlette.testclient import TestClient

from longrun import ConfigError, Kind, Longrun, Route, single_account
from longrun.django import get_asgi_application, get_wsgi_application, session_user
from tests.http.harness import Api, over_http
from tests.stacks import django_project, servers
from tests.stacks.apps.work import Task
from tests.support.processes import eventually

STACKS = {
    "asgi": (get_asgi_application, servers.on_uvicorn),
    "wsgi": (get_wsgi_application, servers.on_waitress),
}


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    django_project.configure()
    from django.contrib.auth.models import User

    connection.settings_dict["NAME"] = tmp_path_factory.mktemp("django") / "site.db"
    connection.settings_dict["OPTIONS"] = {"init_command": "PRAGMA synchronous=OFF"}
    call_command("migrate", verbosity=0)
    yield User.objects
    connections.close_all()


@pytest.fixture
def ann(users):
    users.all().delete()
    return users.create_user("ann", password="first")


@pytest.fixture
def task(tmp_path):
    return Task(tmp_path / "task")


@pytest.fixture(params=STACKS)
def serve(request, users, task):
    get_application, server = STACKS[request.param]

    def view(request):
        count = users.count()
        if "block" in request.GET:
            task.block()
        return HttpResponse(f"{count} {request.path_info}")

    def serve(identify=None):
        routes = [Route("POST /exports", Kind("export", cancellable=True))]
        longrun = Longrun("memory://", identify=identify or session_user(), routes=routes)
        app = django_project.serving(view, get_application, longrun)
        api = Api(longrun, over_http(cleanup.enter_context(server(app))))
        for callback in (api.close, longrun.close, task.release):
            cleanup.callback(callback)
        return api

    with ExitStack() as cleanup:
        yield serve


@pytest.fixture
def opened():
    """The database connections that are opened from here on."""
    found = []

    def note(connection, **_):
        found.append(connection)

    connection_created.connect(note)
    yield found
    connection_created.disconnect(note)


def log_in(user, **headers):
    client = Client()
    client.force_login(user)
    return {"headers": {"Cookie": f"other=1; sessionid={client.session.session_key}", **headers}}


def test_a_users_jobs_are_open_to_all_their_sessions_and_to_nobody_else(serve, users, ann):
    api = serve()
    job_id = api.post(**log_in(ann)).job_id
    assert api.poll(job_id, **log_in(ann)).body == b"1 /exports"
    assert api.listed(**log_in(ann)) == [job_id]
    assert api.poll(job_id, **log_in(users.create_user("bob"))).status == 404
    assert api.poll(job_id).error == (401, "unauthorized")
    assert api.poll(job_id, headers={"Cookie": "sessionid=made-up-session"}).status == 401


def test_account_groups_users_or_turns_them_away(serve, users, ann):
    api = serve(session_user(lambda user: {"ann": "acme", "bob": "acme"}.get(user.username)))
    job_id = api.post(**log_in(ann)).job_id
    assert api.poll(job_id, **log_in(users.create_user("bob"))).status == 200
    assert api.poll(job_id, **log_in(users.create_user("eve"))).status == 401


def test_a_caller_has_the_sessions_state_and_unless_shared_the_user(ann):
    client = Client()
    client.force_login(ann)
    session = client.session
    request = SimpleNamespace(method="GET", headers={"cookie": f"sessionid={session.session_key}"})
    first, private = session_user()(request), session_user(shared=False)(request)
    assert (first.user, private.user, private.state) == (None, str(ann.pk), first.state)
    session["shop"] = "north"
    session.save()
    assert session_user()(request).state != first.state


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://shop.site.test", 200),
        ("http://shop.site.test", 401),
        ("https://othersite.test", 401),
        ("https://[", 401),
        ("null", 401),
    ],
)
def test_a_wildcard_trusts_the_origins_that_django_does(serve, ann, origin, status):
    with override_settings(CSRF_TRUSTED_ORIGINS=["https://*.site.test"]):
        assert serve().post(**log_in(ann, Origin=origin)).status == status


def test_an_account_that_is_no_function_is_refused():
    with pytest.raises(ConfigError, match=re.escape("session_user()")):
        session_user("team_id")


@pytest.mark.parametrize(
    "revoke",
    [lambda user: user.set_password("second"), lambda user: setattr(user, "is_active", False)],
    ids=["new password", "inactive"],
)
def test_a_session_that_django_would_refuse_is_a_strangers(serve, ann, revoke):
    api, session = serve(), log_in(ann)
    job_id = api.post(**session).job_id
    revoke(ann)
    ann.save()
    assert api.poll(job_id, **session).status == 401


def test_a_poll_under_a_rotated_secret_does_not_log_the_user_out(serve, ann):
    api, session = serve(), log_in(ann)
    with override_settings(SECRET_KEY="newer", SECRET_KEY_FALLBACKS=["for these tests alone"]):
        assert [api.get("/jobs", **session).status for _ in range(2)] == [200, 200]


def test_another_sites_page_can_neither_start_nor_cancel_a_job(serve, ann):
    api = serve()
    job_id = api.start("/exports?block", **log_in(ann, Origin="http://api.test"))
    foreign = log_in(ann, Origin="https://other.test")
    assert api.post(**foreign).status == api.cancel(job_id, **foreign).status == 401
    assert api.poll(job_id, **foreign).job_status == "running"
    with override_settings(CSRF_TRUSTED_ORIGINS=["https://other.test"]):
        assert api.cancel(job_id, prefer="wait=30", **foreign).job_status == "cancelled"


def test_sessions_and_jobs_leave_no_connection_open(serve, ann, task, opened):
    api, session = serve(), log_in(ann)
    assert api.post(**session).status == 200
    job_id = api.start("/exports?block", **session)
    eventually(lambda: task.notes)
    assert api.cancel(job_id, prefer="wait=30", **session).job_status == "cancelled"

    assert len(opened) == 5  # Three sessions and two views.
    eventually(lambda: all(it.connection is None for it in opened))


def test_a_jobs_connection_is_closed_even_if_connections_persist(serve, ann, opened, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", None)
    assert serve().post(**log_in(ann)).status == 200
    eventually(lambda: opened[-1].connection is None)


def test_a_shutdown_stops_an_async_view(task):
    async def view(request):
        return HttpResponse(await task.wait())

    longrun = Longrun("memory://", identify=single_account(), routes=[Route("/*")], drain=0)
    with TestClient(django_project.serving(view, get_asgi_application, longrun)) as client:
        client.post("/", headers={"Prefer": "respond-async"})
        eventually(lambda: task.notes)
        longrun.close()
        eventually(lambda: task.notes == ["started", "stopped"])


def test_force_script_name_is_the_mount_prefix(serve, ann):
    with override_settings(FORCE_SCRIPT_NAME="/site"):
        accepted = serve().post("/exports?block", prefer="respond-async", **log_in(ann))
    assert accepted.header("Location") == f"/site/jobs/{accepted.job_id}"
