"""Django's own middleware answers before the view, or changes what the view sees."""

from contextlib import ExitStack

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import path

from longrun import Longrun, Route, single_account
from longrun.django import session_user
from tests.http.harness import KEY, Api, over_http
from tests.stacks.test_django import STACKS, ann, task, users  # noqa: F401
from tests.support.processes import eventually

SESSIONS = "django.contrib.sessions.middleware.SessionMiddleware"


@pytest.fixture(params=STACKS)
def serve(request, users):  # noqa: F811
    get_application, server = STACKS[request.param]
    with ExitStack() as cleanup:

        def serve(urls, middleware, identify):
            urlconf = type("Urls", (), {"urlpatterns": urls})
            cleanup.enter_context(override_settings(ROOT_URLCONF=urlconf, MIDDLEWARE=[middleware]))
            longrun = Longrun("memory://", identify=identify, routes=[Route("/*")], drain=0)
            port = cleanup.enter_context(server(get_application(longrun)))
            cleanup.callback(longrun.close)
            return Api(longrun, over_http(port))

        yield serve


@pytest.fixture
def runs():
    return []


@pytest.fixture
def view(runs):
    def view(request):
        runs.append(request.path)
        return HttpResponse("done")

    return view


def test_a_key_that_the_csrf_check_refused_runs_with_the_token(serve, view, runs):
    csrf = "django.middleware.csrf.CsrfViewMiddleware"
    api = serve([path("exports", view)], csrf, single_account())
    assert api.post(key=KEY).status == 403
    headers = {"Cookie": f"csrftoken={'a' * 32}", "X-CSRFToken": "a" * 32}
    assert [api.post(key=KEY, headers=headers).status for _ in range(2)] == [200, 200]
    assert runs == ["/exports"]


def test_a_keyed_get_follows_the_redirect_to_its_language(serve, view, runs):
    locale = "django.middleware.locale.LocaleMiddleware"
    api = serve(i18n_patterns(path("report", view)), locale, single_account())
    request = {"key": KEY, "headers": {"Accept-Language": "en"}}
    moved = api.get("/report", **request)
    assert (moved.status, moved.header("Location")) == (302, "/en/report")
    assert [api.get("/en/report", **request).status for _ in range(2)] == [200, 200]
    assert runs == ["/en/report"]


def test_keyless_requests_that_differ_in_their_session_get_their_own_answers(serve, ann, task):  # noqa: F811
    def export(request):
        shop = request.session["shop"]
        task.block()
        return HttpResponse(shop)

    api = serve([path("exports", export)], SESSIONS, session_user())
    client = Client()
    client.force_login(ann)
    session = client.session
    cookie = {"headers": {"Cookie": f"sessionid={session.session_key}"}}

    job_ids = []
    try:
        for shop in ("north", "south"):
            session["shop"] = shop
            session.save()
            job_ids.append(api.start(**cookie))
            assert api.start(**cookie) == job_ids[-1]
            eventually(lambda: len(task.notes) == len(set(job_ids)))
    finally:
        task.release()
    assert [api.outcome(it, **cookie).body for it in job_ids] == [b"north", b"south"]
