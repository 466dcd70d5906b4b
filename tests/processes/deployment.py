"""Servers that run the service on one store."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.processes.calls import Calls
from tests.processes.ledger import Ledger
from tests.support.processes import Server, eventually, free_port

LEASE = 1

_UVICORN = "uvicorn {package}.asgi_app:app --port {port} --no-access-log"
_GUNICORN = "gunicorn --bind 127.0.0.1:{port} --no-control-socket"
_GUNICORN_WSGI = _GUNICORN + " {package}.wsgi_app:app"
_GRANIAN = "granian --host 127.0.0.1 --port {port}"
_COMMANDS = {
    "uvicorn": _UVICORN,
    "uvicorn-no-lifespan": _UVICORN + " --lifespan off",
    "hypercorn": "hypercorn {package}.asgi_app:app --bind 127.0.0.1:{port}",
    "hypercorn-trio": "hypercorn {package}.asgi_app:app --bind 127.0.0.1:{port} -k trio",
    "gunicorn": _GUNICORN_WSGI,
    "gunicorn-preload": _GUNICORN_WSGI + " --preload",
    "gunicorn-gthread": _GUNICORN_WSGI + " -k gthread --threads 16",
    "gunicorn-gevent": _GUNICORN_WSGI + " -k gevent",
    "gunicorn-asgi": _GUNICORN + " {package}.asgi_app:app -k asgi",
    "granian-asgi": _GRANIAN + " --interface asgi {package}.asgi_app:app",
    "granian-wsgi": _GRANIAN + " --interface wsgi {package}.wsgi_app:app",
    "waitress": "waitress --listen 127.0.0.1:{port} {package}.wsgi_app:app",
}


class Worker(Server, Calls):
    """A server for the `asgi_app` or `wsgi_app` of `package`."""

    def __init__(self, server, options, package, env):
        port = free_port()
        command = _COMMANDS[server].format(package=package, port=port).split()
        super().__init__([sys.executable, "-m", *command, *options], port, env=env)

    def start(self):
        super().start()
        self.get("/")  # A server may listen before it has loaded the app.
        return self

    def pause(self):
        self.signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self):
        self.signal(signal.SIGCONT)


class Deployment:
    """Starts workers, and kills them all on leaving its `with`."""

    def __init__(self, folder, store, package=__package__):
        self.folder = folder
        self.store = store
        self.ledger = Ledger(folder)
        self.workers = []
        self._package = package

    def prepare(self, server="uvicorn", *options, **settings):
        """`options` are for the server's command, and `settings` for `Longrun`."""
        settings = json.dumps({"store": self.store, **settings})
        env = {"SERVICE_FOLDER": str(self.folder), "SERVICE_SETTINGS": settings}
        self.workers.append(worker := Worker(server, options, self._package, env))
        return worker

    def start(self, *command, **settings):
        return self.prepare(*command, **settings).start()

    def start_many(self, count, *command, **settings):
        workers = [self.prepare(*command, **settings) for _ in range(count)]
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(Worker.start, workers))

    def open_gate(self, name):
        (self.folder / f"{name}.open").touch()

    def runs(self, name):
        return self.ledger.count("start", name)

    def wait_for(self, *first_words, times=1):
        eventually(lambda: self.ledger.count(*first_words) >= times, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        for worker in self.workers:
            if worker.process is not None:
                worker.__exit__(*details)
