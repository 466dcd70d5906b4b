"""What 500 marked handlers add to a request that reaches none of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.apps.calling import call_asgi, call_wsgi, started
from benchmarks.apps.desk import Desk, asgi_app, wsgi_app
from benchmarks.apps.workload import RATE, service
from benchmarks.floors.routing import passing_on
from benchmarks.harness import Trial, overhead
from longrun import as_job, asgi, limited, wsgi

_ROUTES = 500


def _handlers() -> list[tuple[str, Any]]:
    return [(f"things{at}", limited(RATE)(as_job()(lambda: None))) for at in range(_ROUTES)]


def on_fastapi() -> Any:
    from fastapi import FastAPI

    app = FastAPI()
    for name, handler in _handlers():
        app.post(f"/api/{name}/{{id}}/export")(handler)
    return app


def on_flask() -> Any:
    from flask import Flask

    app = Flask(__name__)
    for name, handler in _handlers():
        app.post(f"/api/{name}/<id>/export", endpoint=name)(handler)
    return app


def on_django() -> Any:
    """The two URLs that a DRF router gives an action."""
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.urls import re_path

    urls = tuple(
        re_path(rf"^api/{name}/(?P<pk>[^/.]+)/export{end}$", handler)
        for name, handler in _handlers()
        for end in ("/", r"\.(?P<format>[a-z0-9]+)/?")
    )
    if not settings.configured:
        settings.configure(LOGGING_CONFIG=None)
    settings.ROOT_URLCONF = urls
    return get_wsgi_application()


class _Shown:
    """Shows longrun the routes of `app`, and answers in its place, whose time would drown ours."""

    def __init__(self, app: Any, answer: Callable[..., Any]) -> None:
        self.app = app
        self._answer = answer

    def __call__(self, *arguments: Any) -> Any:
        return self._answer(*arguments)


async def unmatched(
    make: Callable[[], Any], trial: Trial, bare: bool = False, floor: bool = False
) -> None:
    """Each path is new, and is like a marked one until its last segment."""
    is_asgi = make is on_fastapi
    app: Any = _Shown(make(), asgi_app if is_asgi else wsgi_app)
    if floor:
        app = passing_on(app, is_asgi, (f"/api/things{at}/{{}}/export" for at in range(_ROUTES)))
    elif not bare:
        app = (asgi if is_asgi else wsgi).LongrunMiddleware(app, service(trial.store))
    desk = Desk(partial(call_asgi, await started(app)) if is_asgi else partial(call_wsgi, app))
    job = await desk.expect(200, "POST", "/api/things7/1/export" + "/" * (make is on_django))
    assert bool(job.header("x-job-id")) != (bare or floor)
    await trial.time(lambda number: desk.expect(200, "GET", f"/api/things7/{number}"))


ROWS = [
    overhead(
        f"added to an unmatched request among {_ROUTES} marked {name} routes",
        partial(unmatched, make),
        partial(unmatched, make, bare=True),
        "seconds",
        under=under,
        floor=partial(unmatched, make, floor=True),
    )
    for name, make, under in (
        ("FastAPI", on_fastapi, 2e-6),
        ("Flask", on_flask, 2e-6),
        ("Django", on_django, 5e-6),
    )
]
