import gzip
import sqlite3
import threading

from flask import Flask, Response, g, request, send_file, stream_with_context

from longrun.wsgi import LongrunMiddleware
from tests.stacks.apps import work

app = Flask(__name__)
app.wsgi_app = work.wsgi_request_ids(LongrunMiddleware(app.wsgi_app, work.policy()))


def task():
    return work.Task(request.args["task"])


def background():
    response = Response("done")
    response.call_on_close(task().afterwards)
    return response


def binary():
    response = Response(iter(work.BINARY_CHUNKS), headers=[("Link", it) for it in work.LINKS])
    for number in range(2):
        response.set_cookie(f"cookie{number}", "value")
    return response


def text():
    if "gzip" in request.accept_encodings:
        return gzip.compress(work.TEXT.encode()), {"Content-Encoding": "gzip"}
    return work.TEXT


def query():
    g.database = sqlite3.connect(":memory:")
    return task().query(g.database.cursor())


def with_context():
    traced = g.traced = task()

    def note_thread(step):
        traced.note(f"{step}:{threading.get_ident()}")

    def pieces():
        note_thread("iterate")
        yield request.args["task"]

    note_thread("call")
    response = Response(stream_with_context(pieces()))
    response.call_on_close(lambda: note_thread("close"))
    return response


@app.teardown_request
def tear_down(error):
    if "database" in g:
        g.database.close()
    if "traced" in g:
        g.traced.note(f"teardown:{threading.get_ident()}")


VIEWS = {
    "block": lambda: task().block(),
    "deaf": lambda: task().block(deaf=True),
    "stream": lambda: task().stream(),
    "broken": lambda: task().broken_stream(),
    "background": background,
    "binary": binary,
    "file": lambda: send_file(work.FILE),
    "text": text,
    "status": lambda: ("", int(request.args["code"])),
    "echo": lambda: request.get_data(),
    "query": query,
    "with-context": with_context,
}


@app.post("/<lane>/<name>")
def view(lane, name):
    return VIEWS[name]()


@app.post("/<lane>/folder/")
def folder(lane):
    return task().block()
