from fastapi import FastAPI, Request, Response

from longrun.asgi import LongrunMiddleware
from tests.processes.resuming.service import export, longrun

app = FastAPI()
app.add_middleware(LongrunMiddleware, longrun=longrun)


@app.post("/work")
@app.post("/plain")
def work(request: Request):
    return Response(export(request.url.query))
