"""One streaming handler as each framework's users write it. None knows of longrun."""

import threading
import time

import anyio
import fastapi
import fastapi.sse
import flask
import litestar
import litestar.response
from django.http import StreamingHttpResponse
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from longrun import asgi, wsgi
from longrun import django as longrun_django
from tests.stacks import servers
from tests.stacks.django_project import serving
from tests.streams.stacks import SSE

METHODS = ["GET", "POST"]


class Model:
    """Makes its first token, and the rest only once a test lets it."""

    def __init__(self):
        self.reset()

    def reset(self, count=3, pause=0.0, breaks=False):
        self.tokens = [f"é😀 {number}" for number in range(count)]
        self.runs, self.pause, self.breaks = 0, pause, breaks
        self.go_on = threading.Event()

    def _steps(self):
        """A token, or the seconds to sleep."""
        self.runs += 1
        for token in self.tokens:
            yield token
            yield self.pause
            while not self.go_on.is_set():
                yield 0.005
        if self.breaks:
            raise RuntimeError("the model broke")

    def sync(self, form="data: {}\n\n"):
        for step in self._steps():
            if isinstance(step, str):
                yield form.format(step)
            else:
                time.sleep(step)

    async def on_a_loop(self, form="data: {}\n\n"):
        for step in self._steps():
            if isinstance(step, str):
                yield form.format(step)
            else:
                await anyio.sleep(step)


def on_starlette(respond):
    def make(model, longrun):
        async def chat(request):
            return respond(model)

        app = Starlette(routes=[Route("/chat", chat, methods=METHODS)])
        return asgi.LongrunMiddleware(app, longrun)

    return make


def on_fastapi(model, longrun):
    app = fastapi.FastAPI()
    app.add_middleware(asgi.LongrunMiddleware, longrun=longrun)

    @app.api_route("/chat", methods=METHODS, response_class=fastapi.sse.EventSourceResponse)
    async def chat():
        async for token in model.on_a_loop("{}"):
            yield fastapi.sse.ServerSentEvent(raw_data=token)

    return app


def on_litestar(model, longrun):
    @litestar.route("/chat", http_method=METHODS, status_code=200)
    async def chat() -> litestar.response.ServerSentEvent:
        return litestar.response.ServerSentEvent(model.on_a_loop("{}"))

    return asgi.LongrunMiddleware(litestar.Litestar([chat], logging_config=None), longrun)


def on_django_asgi(model, longrun):
    async def chat(request):
        return StreamingHttpResponse(model.on_a_loop(), content_type=SSE)

    return serving(chat, longrun_django.get_asgi_application, longrun)


def on_django_wsgi(model, longrun):
    def chat(request):
        return StreamingHttpResponse(model.sync(), content_type=SSE)

    return serving(chat, longrun_django.get_wsgi_application, longrun)


def on_flask(model, longrun):
    app = flask.Flask(__name__)
    app.wsgi_app = wsgi.LongrunMiddleware(app.wsgi_app, longrun)

    @app.route("/chat", methods=METHODS)
    def chat():
        return flask.Response(flask.stream_with_context(model.sync()), mimetype=SSE)

    return app


starlette = on_starlette(lambda model: StreamingResponse(model.on_a_loop(), media_type=SSE))
starlette_sync = on_starlette(lambda model: StreamingResponse(model.sync(), media_type=SSE))
sse_starlette = on_starlette(lambda model: EventSourceResponse(model.on_a_loop("{}"), ping=0.02))
json_lines = on_starlette(
    lambda model: StreamingResponse(model.on_a_loop('"{}"\n'), media_type="application/jsonl")
)

PAIRS = {
    "starlette-trio": (starlette, servers.on_hypercorn_trio),
    "starlette-sync": (starlette_sync, servers.on_uvicorn),
    "sse-starlette": (sse_starlette, servers.on_uvicorn),
    "fastapi": (on_fastapi, servers.on_uvicorn),
    "litestar-granian": (on_litestar, servers.on_granian),
    "django-asgi": (on_django_asgi, servers.on_uvicorn),
    "django-gthread": (on_django_wsgi, servers.on_gunicorn_gthread),
    "flask-waitress": (on_flask, servers.on_waitress),
}
