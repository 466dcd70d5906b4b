"""The demo's page for people: plain forms and links, which know nothing of progress pages."""

from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from longrun import key_field
from longrun.demo.accounts import SESSIONS

_PAGE = Template(files(__package__).joinpath("dashboard.html").read_text(encoding="utf-8"))


def session_of(request: Request) -> str:
    """A newcomer is signed in to the first account."""
    session = request.cookies.get("session", "")
    return session if session in SESSIONS else next(iter(SESSIONS))


def page(request: Request, credits: int) -> Response:
    session, message = session_of(request), escape(unquote(request.cookies.get("messages", "")))
    shown = {"account": SESSIONS[session], "credits": f"{credits:,}", "message": message}
    response = HTMLResponse(_PAGE.substitute(shown, key=key_field()))
    # Strict, since the form has no other guard against another site.
    response.set_cookie("session", session, httponly=True, samesite="strict")
    response.delete_cookie("messages")
    return response


def back_with(message: str) -> Response:
    response = RedirectResponse("/", 303)
    response.set_cookie("messages", quote(message), httponly=True)
    return response
