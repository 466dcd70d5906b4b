from typing import Annotated

import jinja2
from fastapi import FastAPI, File, Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from longrun import Caller, key_field
from longrun.asgi import LongrunMiddleware
from tests.browsers import shop

app = FastAPI(default_response_class=HTMLResponse)
fields = jinja2.Template("{{ longrun_key }}", autoescape=True)
fields.globals["longrun_key"] = key_field


def identify(request):
    user = request.cookies.get("session")
    return Caller(user, user) if user else None


app.add_middleware(LongrunMiddleware, longrun=shop.longrun(identify))


@app.middleware("http")
async def strict_policy(request, call_next):
    response = await call_next(request)
    if request.url.path != "/":
        response.headers.append("Content-Security-Policy", shop.POLICY)
    return response


@app.get("/")
def home(request: Request, response: Response):
    response.delete_cookie("flash")
    return shop.home(fields.render(), [request.cookies.get("flash", "")])


@app.get("/htmx.js")
def htmx():
    return Response(shop.HTMX, media_type="text/javascript")


@app.get("/login")
def login(response: Response, user: str = ""):
    response.set_cookie("session", user, max_age=None if user else 0)
    return "Sign in"


@app.post("/shop/order")
def order(
    request: Request, file: Annotated[bytes, File()] = b"", item: Annotated[str, Form()] = ""
):
    shop.work(request.cookies)
    if not item or request.query_params:
        return shop.form(fields.render(), note="Name an item")
    response = RedirectResponse("/", 303)
    response.set_cookie("flash", f"Ordered {item}{file.decode()}")
    return response


@app.get("/shop/report")
@app.get("/shop/brief")
def report(request: Request):
    shop.work(request.cookies)
    return Response(shop.CSV, headers=shop.AS_A_FILE)


@app.post("/shop/widget")
def widget(request: Request):
    shop.work(request.cookies)
    _, status, headers = shop.WIDGETS[request.query_params["as"]]
    return HTMLResponse("" if status == 204 else "<i>new</i>", status, headers)
