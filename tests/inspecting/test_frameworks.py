"""Most frameworks turn an error into a page of their own. Operators still get its traceback."""

from contextlib import ExitStack

import flask
import litestar
import pytest
from litestar.exceptions import NotFoundException

import longrun.django
import longrun.flask
import longrun.litestar
from tests.frameworks.serving import longrun_for, serve_on
from tests.stacks import django_project


def export(*_):
    raise KeyError("plan")


async def export_async(*_):
    export()


def on_flask(lr):
    app = flask.Flask(__name__)
    app.post("/exports")(export)
    longrun.flask.install(app, lr)
    return app


def on_litestar(lr, function=export):
    @litestar.post("/exports")
    async def handler() -> None:
        function()

    app = litestar.Litestar([handler], logging_config=None)
    longrun.litestar.install(app, lr)
    return app


APPS = {
    "flask": on_flask,
    "litestar": on_litestar,
    "django": lambda lr: django_project.serving(export, longrun.django.get_wsgi_application, lr),
    "django-asgi": lambda lr: django_project.serving(
        export_async, longrun.django.get_asgi_application, lr
    ),
}


def record_of(make_app):
    with ExitStack() as cleanup:
        lr = longrun_for("POST /exports")
        reply = serve_on(cleanup, make_app(lr), lr).post()
        assert b"plan" not in reply.body
        return lr.jobs.inspect(reply.job_id)


@pytest.mark.parametrize("framework", APPS)
def test_an_error_behind_the_apps_own_page_is_recorded(framework, caplog):
    job = record_of(APPS[framework])
    assert (job.outcome, job.error, job.path) == ("failed", "KeyError: 'plan'", "/exports")
    assert ", in export\n" in job.traceback
    assert f"Job {job.id} raised" in caplog.text


def test_a_refusal_is_no_error():
    def refuse():
        raise NotFoundException

    job = record_of(lambda lr: on_litestar(lr, refuse))
    assert (job.error, job.traceback) == ("The job answered with 404.", None)
