"""Real servers on threads of the test process. Each is a context manager that yields its port."""

import asyncio
import os
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import gunicorn.config
import gunicorn.glogging
import hypercorn.trio
import trio
import uvicorn
import waitress
from granian.constants import Interfaces
from granian.server.embed.asyncio import Server as Granian
from gunicorn.workers.gthread import ThreadWorker

from tests.support.processes import eventually, free_port

THREADS = 64


@contextmanager
def running(serve, stop, port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    eventually(is_listening)
    try:
        yield port
    finally:
        stop()
        thread.join(30)


def on_uvicorn(app, lifespan="off"):
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(app, port=port, lifespan=lifespan, log_config=None))
    return running(server.run, lambda: setattr(server, "should_exit", True), port)


def on_hypercorn_trio(app):
    port, stopping = free_port(), threading.Event()
    config = hypercorn.Config.from_mapping(bind=f"127.0.0.1:{port}", errorlog=None)

    async def until_stopped():
        while not stopping.is_set():
            await trio.sleep(0.05)

    async def serve():
        await hypercorn.trio.serve(app, config, shutdown_trigger=until_stopped, mode="asgi")

    return running(lambda: trio.run(serve), stopping.set, port)


def on_granian(app):
    port, loop = free_port(), asyncio.new_event_loop()
    server = Granian(app, port=port, interface=Interfaces.ASGINL, log_enabled=False)

    def serve():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(server.serve())

    return running(serve, lambda: loop.call_soon_threadsafe(server.stop), port)


def on_waitress(app):
    server = waitress.create_server(
        app, host="127.0.0.1", port=0, threads=THREADS, clear_untrusted_proxy_headers=False
    )

    def stop():
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(server.close)

    return running(server.run, stop, int(server.effective_port))


def on_gunicorn_gthread(app):
    """The worker alone, since its arbiter needs a main thread for signals."""
    config = gunicorn.config.Config()
    config.set("threads", THREADS)
    listener = socket.create_server(("127.0.0.1", 0))
    log, loader = gunicorn.glogging.Logger(config), SimpleNamespace(wsgi=lambda: app)
    worker = ThreadWorker(1, os.getppid(), [listener], loader, 30, config, log)
    worker.init_signals = lambda: None
    port = listener.getsockname()[1]
    return running(worker.init_process, lambda: worker.handle_exit(None, None), port)
