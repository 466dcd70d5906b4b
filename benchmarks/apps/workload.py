"""The caller, the limit and the app that most rows share."""

import os
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import flask
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from benchmarks.apps.calling import TOKEN
from benchmarks.harness import Store
from longrun import Longrun, bearer_token

# Too many tokens to run out, and too slow to refill, so what is left shows what was counted.
QUOTA = 50_000_000
PERIOD = timedelta(days=20_000)
RATE = f"{QUOTA}/{PERIOD.days} days"

Decorator = Callable[[Any], Any]

_STARTED = time.monotonic()


def assert_counted(hits: int, remaining: int | str) -> None:
    refilled = (time.monotonic() - _STARTED) * QUOTA / PERIOD.total_seconds()
    counted = QUOTA - int(remaining)
    assert hits - refilled - 1 <= counted <= hits + 1, f"{counted} of {hits} hits were counted"


def service(store: Store, **settings: Any) -> Longrun:
    if store.url.startswith("memory:"):  # Or a row's sides would pass for one server's workers.
        settings["namespace"] = f"side-{os.getpid()}"
    return Longrun(store.url, **{"identify": bearer_token({TOKEN: "acme"}), **settings})


def undecorated(handler: Any) -> Any:
    return handler


class Orders:
    """An app with the one route /orders, which counts the runs of its handler."""

    runs = 0

    def starlette(self, decorate: Decorator = undecorated) -> Any:
        async def orders(request: Request) -> Response:
            self.runs += 1
            return JSONResponse({"order": self.runs})

        return Starlette(routes=[Route("/orders", decorate(orders), methods=["GET", "POST"])])

    def flask(self, decorate: Decorator = undecorated) -> flask.Flask:
        def orders() -> dict[str, int]:
            self.runs += 1
            return {"order": self.runs}

        app = flask.Flask(__name__)
        app.add_url_rule("/orders", view_func=decorate(orders), methods=["GET", "POST"])
        return app
