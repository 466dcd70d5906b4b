"""Django's views. This module is its own settings and URLconf."""

from django.db import connection
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.urls import path

from longrun import django as longrun_django
from tests.stacks.apps import work
from tests.stacks.apps.cors import asgi_cors

SECRET_KEY = "for tests"
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = __name__
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
MIDDLEWARE = ["django.middleware.gzip.GZipMiddleware", f"{__name__}.sync_only"]


def sync_only(get_response):
    """Middleware like this makes Django call even an async view from a thread."""
    return lambda request: get_response(request)


def task_of(request):
    return work.Task(request.GET["task"])


def background(request):
    class WithAfterword(HttpResponse):
        def close(self):
            super().close()
            task_of(request).afterwards()

    return WithAfterword("done")


def binary(request):
    response = StreamingHttpResponse(work.BINARY_CHUNKS, headers={"Link": ", ".join(work.LINKS)})
    for number in range(2):
        response.set_cookie(f"cookie{number}", "value")
    return response


async def wait(request):
    return HttpResponse(await task_of(request).wait())


VIEWS = {
    "block": lambda request: HttpResponse(task_of(request).block()),
    "deaf": lambda request: HttpResponse(task_of(request).block(deaf=True)),
    "wait": wait,
    "stream": lambda request: StreamingHttpResponse(task_of(request).stream()),
    "broken": lambda request: StreamingHttpResponse(task_of(request).broken_stream()),
    "background": background,
    "binary": binary,
    "file": lambda request: FileResponse(work.FILE.open("rb")),
    "text": lambda request: HttpResponse(work.TEXT),
    "status": lambda request: HttpResponse(status=int(request.GET["code"])),
    "echo": lambda request: HttpResponse(request.read()),
    "query": lambda request: HttpResponse(task_of(request).query(connection.cursor())),
}
urlpatterns = [
    path(f"{lane}/{name}", view)
    for lane in ("work", "timed", "limited", "pooled", "plain")
    for name, view in VIEWS.items()
]


def asgi():
    longrun = work.policy()
    return work.asgi_request_ids(asgi_cors(longrun_django.get_asgi_application(longrun), longrun))


def wsgi():
    return work.wsgi_request_ids(longrun_django.get_wsgi_application(work.policy()))
