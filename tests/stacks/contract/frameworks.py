"""Each framework with one view, which hands every request to the contract's `App`."""

import flask
import litestar
from django.http import HttpResponse, StreamingHttpResponse
from fastapi import FastAPI
from litestar.response.base import ASGIResponse
from litestar.response.streaming import ASGIStreamingResponse
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from longrun import asgi, wsgi
from longrun import django as longrun_django
from tests.http.harness import Call, run_sync
from tests.stacks.django_project import serving

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "HEAD"]


def call_of(request, path, body, *, is_async):
    headers = {name.lower(): value for name, value in request.headers.items()}
    return Call(request.method, path, headers, body, is_async)


def starlette_view(app):
    async def view(request: Request):
        call = call_of(request, request.url.path, await request.body(), is_async=True)
        reply = await app.handle(call)
        kind = Response if isinstance(reply.body, bytes) else StreamingResponse
        response = kind(reply.body, reply.status)
        for name, value in reply.headers:
            if name.lower() == "content-length":
                del response.headers[name]
            response.headers.append(name, value)
        return response

    return view


def on_starlette(app, longrun):
    routes = [Route("/{path:path}", starlette_view(app), methods=METHODS)]
    return asgi.LongrunMiddleware(Starlette(routes=routes), longrun)


def on_fastapi(app, longrun):
    api = FastAPI(openapi_url=None)
    api.add_api_route("/{path:path}", starlette_view(app), methods=METHODS)
    api.add_middleware(asgi.LongrunMiddleware, longrun=longrun)
    return api


def on_litestar(app, longrun):
    @litestar.route(["/", "/{path:path}"], http_method=METHODS, status_code=200)
    async def view(request: litestar.Request) -> ASGIResponse:
        call = call_of(request, request.scope["path"], await request.body(), is_async=True)
        reply = await app.handle(call)
        head = {"status_code": reply.status, "headers": reply.headers}
        if isinstance(reply.body, bytes):
            return ASGIResponse(body=reply.body, **head)
        return ASGIStreamingResponse(iterator=reply.body, **head)

    site = litestar.Litestar([view], openapi_config=None, logging_config=None)
    return asgi.LongrunMiddleware(site, longrun)


def on_flask(app, longrun):
    site = flask.Flask(__name__, static_folder=None)
    site.url_map.merge_slashes = False

    @site.route("/", methods=METHODS)
    @site.route("/<path:path>", methods=METHODS)
    def view(path=""):
        request = flask.request
        call = call_of(request, request.path, request.get_data(), is_async=False)
        reply = run_sync(app.handle(call))
        return flask.Response(reply.body, reply.status, reply.headers)

    site.wsgi_app = wsgi.LongrunMiddleware(site.wsgi_app, longrun)
    return site


def django_response(reply):
    kind = HttpResponse if isinstance(reply.body, bytes) else StreamingHttpResponse
    response = kind(reply.body, status=reply.status)
    # Django's own mapping cannot repeat a name, and its handlers read only this.
    response.items = lambda: reply.headers
    return response


def on_django_asgi(app, longrun):
    async def view(request):
        call = call_of(request, request.path, request.read(), is_async=True)
        return django_response(await app.handle(call))

    return serving(view, longrun_django.get_asgi_application, longrun)


def on_django_wsgi(app, longrun):
    def view(request):
        call = call_of(request, request.path, request.read(), is_async=False)
        return django_response(run_sync(app.handle(call)))

    return serving(view, longrun_django.get_wsgi_application, longrun)
