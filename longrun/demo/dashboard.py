"""The demo's page for people: plain forms and links, which know nothing of progress pages."""

from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import parse_qsl, quote, unquote

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from longrun import key_field
from longrun.demo import books, fields
from longrun.demo.accounts import SESSIONS
from longrun.demo.errors import ApiError
from longrun.demo.handlers import account_of, as_csv, ask, paced

_PAGE = Template(files(__package__).joinpath("dashboard.html").read_text(encoding="utf-8"))
_FIRST_SESSION = next(iter(SESSIONS))


async def home(request: Request) -> Response:
    session = request.cookies.get("session", "")
    session = session if session in SESSIONS else _FIRST_SESSION
    credits = await ask(request, books.credits, SESSIONS[session])
    message = escape(unquote(request.cookies.get("messages", "")))
    response = HTMLResponse(
        _PAGE.substitute(
            account=SESSIONS[session], credits=f"{credits:,}", message=message, key=key_field()
        )
    )
    # Strict, since the forms have no other guard against another site.
    response.set_cookie("session", session, httponly=True, samesite="strict")
    response.delete_cookie("messages")
    return response


async def export(request: Request) -> Response:
    account, form = account_of(request), parse_qsl((await request.body()).decode(errors="replace"))
    try:
        asked = msgspec.convert(dict(form), fields.Export, strict=False)
        bought = await ask(request, books.export, account, asked.limit, asked.max_credits)
    except (msgspec.ValidationError, ApiError) as error:
        message = f"Nothing was exported. {getattr(error, 'detail', error)}"
    else:
        leads = [it async for it in paced(bought.leads, asked.seconds, "exporting", "Buying leads")]
        message = f"Exported {len(leads):,} leads for {bought.charged:,} credits."
    response = RedirectResponse("/", 303)
    response.set_cookie("messages", quote(message), httponly=True)
    return response


async def download(request: Request) -> Response:
    account, asked = account_of(request), fields.from_query(request, fields.PastExport)
    past = await ask(request, books.past_export, account, asked.export_id)
    return await as_csv(past, asked.seconds)
