"""What the three sites share. A cookie names the test, and files steer its work."""

import os
import time
from html import escape
from importlib.resources import files
from pathlib import Path

from longrun import Kind, Limit, Longrun, Route, progress

FOLDER = Path(os.environ["SHOP_FOLDER"])
HTMX = files("django_htmx").joinpath("static/django_htmx").joinpath("htmx-2.min.js").read_text()
CSV = "name\nAda\n"
AS_A_FILE = {"Content-Type": "text/csv", "Content-Disposition": 'attachment; filename="names.csv"'}
POLICY = "default-src 'self'"
WIDGETS = {
    "inner": ('hx-target="#slot"', 200, {"HX-Trigger": "saved"}),
    "outer": ('hx-target="#slot" hx-swap="outerHTML"', 200, {}),
    "retarget": ('hx-target="#slot"', 200, {"HX-Retarget": "#other"}),
    "reswap": ('hx-target="#slot"', 200, {"HX-Reswap": "outerHTML"}),
    "none": ('hx-swap="none"', 204, {"HX-Trigger": "saved"}),
    "redirect": ('hx-target="#slot"', 200, {"HX-Redirect": "/?sent"}),
    "error": ('hx-target="#slot"', 500, {}),
}


def longrun(identify):
    kind = Kind("shop", cancellable=True)
    routes = [
        Route(it, kind) for it in ("POST /shop/order", "GET /shop/report", "POST /shop/widget")
    ]
    return Longrun(
        f"sqlite:///{FOLDER}/jobs.db",
        identify=identify,
        routes=[*routes, Route("GET /shop/brief", Kind("brief", keep=1))],
        limits=[Limit("12/hour", exempt=["/", "/login", "/htmx.js", "/admin/*"]),
                Limit("1/hour", on="GET /shop/brief")],
        page_wait=0.4,
        wait=0.4,
        poll_wait=0.4,
    )  # fmt: skip


def work(cookies):
    case = FOLDER / cookies["case"]
    with case.with_suffix(".runs").open("a") as runs:
        runs.write("x")
    while not case.with_suffix(".go").exists():
        progress(3, 12, label="Packing <b>boxes</b>")
        time.sleep(0.01)
    case.with_suffix(".end").touch()


def form(fields, action="", note=""):
    return f"""<p id="note">{escape(note)}</p><a href="terms">Terms</a>
    <form method="post" action="{action}" enctype="multipart/form-data">{fields}
    <input name="item" value="tea"><input type="file" name="file"><button>Order</button></form>"""


def home(fields, messages, token=""):
    buttons = "".join(
        f'<button id="{name}" hx-post="/shop/widget?as={name}" {attributes}>{name}</button>'
        for name, (attributes, *_) in WIDGETS.items()
    )
    order = form(fields, "/shop/order", " ".join(messages))
    return f"""<!doctype html><script src="/htmx.js"></script><link rel="icon" href="data:,">
    <body hx-headers='{{"X-CSRFToken": "{token}"}}'>{order}
    <a href="/shop/report">Report</a> <a href="/shop/report" download>Save</a>
    <a href="/shop/brief">Brief</a> {buttons}
    <div id="area"><div id="slot">old</div><div id="other">old</div></div>"""
