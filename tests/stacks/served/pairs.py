"""The pairs of framework and server that docs/deploying.md lists."""

from dataclasses import dataclass, field

APPS = "tests.stacks.apps"
UVICORN = "uvicorn --port {port} --no-access-log"
TRIO = "hypercorn -k trio -b 127.0.0.1:{port}"
GRANIAN = "granian --host 127.0.0.1 --port {port}"
GUNICORN = "gunicorn -b 127.0.0.1:{port} --no-control-socket"


@dataclass
class Pair:
    framework: str
    interface: str
    server: str
    command: str
    mount: str = ""
    env: dict[str, str] = field(default_factory=dict)

    @property
    def name(self):
        return f"{self.framework}-{self.interface}-{self.server}"

    def is_any_of(self, words):
        return any(word in self.name for word in words)


def only(*words):
    """Limit a test to the pairs whose name has one of these words."""

    def mark(test):
        test.stack_words = words
        return test

    return mark


_PAIRS = [
    Pair("fastapi", "asgi", "uvicorn", f"{UVICORN} {APPS}.on_fastapi:app"),
    Pair("starlette", "asgi", "trio", f"{TRIO} --root-path /api {APPS}.on_starlette:app", "/api"),
    Pair("litestar", "asgi", "granian", f"{GRANIAN} --interface asgi {APPS}.on_litestar:app"),
    Pair("django", "asgi", "uvicorn", f"{UVICORN} --http h11 --factory {APPS}.on_django:asgi"),
    Pair(
        "django",
        "wsgi",
        "gthread",
        f"{GUNICORN} --threads 8 {APPS}.on_django:wsgi()",
        "/api",
        {"SCRIPT_NAME": "/api"},
    ),
    Pair("flask", "wsgi", "sync", f"{GUNICORN} {APPS}.on_flask:app"),
    Pair("flask", "wsgi", "gevent", f"{GUNICORN} -k gevent {APPS}.on_flask:app"),
    Pair(
        "flask",
        "wsgi",
        "waitress",
        f"waitress --listen 127.0.0.1:{{port}} --url-prefix /api {APPS}.on_flask:app",
        "/api",
    ),
    Pair(
        "flask",
        "wsgi",
        "granian",
        f"{GRANIAN} --interface wsgi --blocking-threads 8 {APPS}.on_flask:app",
    ),
]
PAIRS = {pair.name: pair for pair in _PAIRS}
