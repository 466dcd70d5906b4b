from flask import Flask, request

from longrun.wsgi import LongrunMiddleware
from tests.processes.resuming.service import export, longrun

app = Flask(__name__)
app.wsgi_app = LongrunMiddleware(app.wsgi_app, longrun)


@app.post("/work")
@app.post("/plain")
def work():
    return export(request.query_string.decode())
