"""Apps that let one origin use POST /api/export/{id}, and read its `X-Total`."""

import flask
import flask_cors
import litestar
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse
from django.urls import path, re_path
from fastapi import FastAPI
from litestar.config.cors import CORSConfig
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from longrun import Limit, asgi, bearer_token, wsgi
from tests.frameworks.serving import django_site, longrun_for, serve_on
from tests.http.harness.api import TOKENS

EXPORT = "/api/export/3f2b8c1e-0d4a-4c57-9b1e-6a7d5e4f3c2b/"
HEADERS = ["authorization", "idempotency-key", "prefer"]
TOTAL = {"X-Total": "3"}


def on_fastapi(longrun, origin, ran, outside=False, exposed=()):
    app = FastAPI()
    app.post("/api/export/{id}/")(lambda: Response(ran(), headers=TOTAL))
    app.get("/api/items")(lambda: "items")
    methods = ["POST", "GET", "DELETE"] if outside else ["POST", "GET"]
    cors = {"allow_origins": [origin], "allow_methods": methods, "allow_headers": HEADERS}
    cors |= {"allow_credentials": True, "expose_headers": ["X-Total", *exposed]}
    middleware = [(CORSMiddleware, cors), (asgi.LongrunMiddleware, {"longrun": longrun})]
    for cls, options in reversed(middleware) if outside else middleware:
        app.add_middleware(cls, **options)
    return app


def on_fastapi_outside(longrun, origin, ran):
    return on_fastapi(longrun, origin, ran, outside=True, exposed=longrun.expose_headers)


def on_litestar(longrun, origin, ran):
    @litestar.post("/api/export/{id:uuid}", status_code=200, response_headers=TOTAL)
    async def export() -> str:
        return ran()

    @litestar.get("/api/items")
    async def items() -> str:
        return "items"

    cors = CORSConfig([origin], ["POST", "GET"], HEADERS, True, expose_headers=["X-Total"])
    app = litestar.Litestar([export, items], cors_config=cors, logging_config=None)
    return asgi.LongrunMiddleware(app, longrun)


def on_flask(longrun, origin, ran, by_decorator=False):
    app = flask.Flask(__name__)
    cors = {"origins": [origin], "supports_credentials": True, "expose_headers": ["X-Total"]}
    mark = flask_cors.cross_origin(**cors) if by_decorator else lambda view: view
    app.post("/api/export/<uuid:id>/", endpoint="export")(mark(lambda id: (ran(), TOTAL)))
    app.get("/api/items")(mark(lambda: "items"))
    app.post("/private", endpoint="private")(ran)
    if not by_decorator:
        flask_cors.CORS(app, resources={"/api/*": cors})
    app.wsgi_app = wsgi.LongrunMiddleware(app.wsgi_app, longrun)
    return app


def on_flask_decorator(longrun, origin, ran):
    return on_flask(longrun, origin, ran, by_decorator=True)


def django_with_cors(origin):
    def export(request, **_):
        return HttpResponse(request.ran(), headers=TOTAL)

    return django_site(
        path("api/items", lambda request: HttpResponse("items")),
        path("api/export/<id>/", export),
        re_path("", export),
        MIDDLEWARE=["corsheaders.middleware.CorsMiddleware"],
        CORS_URLS_REGEX=r"^/api/(items|export/.*/)$",
        CORS_ALLOWED_ORIGINS=[origin],
        CORS_ALLOW_HEADERS=HEADERS,
        CORS_ALLOW_CREDENTIALS=True,
        CORS_EXPOSE_HEADERS=["X-Total"],
    )


def _django(base, ran):
    request_class = type("Request", (base.request_class,), {"ran": staticmethod(ran)})
    return type("Handler", (base,), {"request_class": request_class})()


def on_django_wsgi(longrun, origin, ran):
    return wsgi.LongrunMiddleware(_django(WSGIHandler, ran), longrun)


def on_django_asgi(longrun, origin, ran):
    return asgi.LongrunMiddleware(_django(ASGIHandler, ran), longrun)


APPS = [on_fastapi, on_fastapi_outside, on_litestar, on_flask, on_flask_decorator]
APPS += [on_django_wsgi, on_django_asgi]


def serve_with_cors(cleanup, make, origin, *more_routes):
    """The API, whose `runs` counts the calls of handlers that no probe may reach."""
    runs = []
    limits = [Limit("1/hour", on="/api/items")]
    routes = ["POST /api/export/{id}", *more_routes]
    longrun = longrun_for(*routes, identify=bearer_token(TOKENS), limits=limits)
    api = serve_on(cleanup, make(longrun, origin, lambda: runs.append(1) or "done"), longrun)
    api.runs = runs
    return api
