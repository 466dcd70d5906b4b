"""Turns a `Page` into HTML, and serves the files that it links to."""

import html
from collections.abc import Iterable
from functools import cache
from string import Template

from longrun.core.idempotency import fingerprint_of
from longrun.core.outcome import Header
from longrun.http.forms import Html
from longrun.http.pages.wording import Page
from longrun.http.reply import NO_STORE, Reply

ASSETS = {"page.css": b"text/css", "page.js": b"text/javascript", "icon.svg": b"image/svg+xml"}
# Nothing is inline, so that a policy which the app or its proxy adds can be as strict.
POLICY = (
    b"content-security-policy",
    b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    b"connect-src 'self'; base-uri 'none'",
)
_WAITS = ("rate_limited", "job_result_expired")


@cache
def _file(folder: str, name: str) -> bytes:
    from importlib.resources import files  # Slow to load, and an API never needs it.

    return files(__package__).joinpath(folder, name).read_bytes()


def fill(template: str, **values: object) -> Html:
    """Every value is escaped here, unless it came from here."""
    safe = {
        name: it if isinstance(it, Html) else html.escape("" if it is None else str(it))
        for name, it in values.items()
    }
    return Html(Template(_file("templates", f"{template}.html").decode()).substitute(safe).strip())


def bar(page: Page) -> Html:
    return fill("bar_unknown" if page.percent is None else "bar", percent=page.percent)


def document(page: Page, assets: str, refresh: str | None, status_url: str | None) -> str:
    details: str | None = None
    action: str | None = None
    if page.state == "running":
        details = fill(
            "progress", bar=bar(page), count=page.count, time=page.time, status_url=status_url
        )
        action = page.cancel_url and fill("cancel", url=page.cancel_url)
    elif page.download_url:
        details = page.filename and fill("filename", name=page.filename)
        action = fill("download", url=page.download_url)
    return fill(
        "page",
        title=page.title,
        message=page.message,
        back_url=page.back_url,
        mood=_mood(page),
        details=details,
        action=action,
        refresh=refresh and fill("refresh", content=refresh),
        assets=assets,
        version=_version(),
    )


def html_reply(status: int, text: str, headers: Iterable[Header] = ()) -> Reply:
    body = text.encode(errors="replace")
    own = [(b"content-type", b"text/html; charset=utf-8"), (b"content-length", b"%d" % len(body))]
    return Reply(status, [*own, NO_STORE, *headers], body)


def asset_reply(name: str) -> Reply:
    body = _file("assets", name)
    headers = [(b"content-type", ASSETS[name]), (b"content-length", b"%d" % len(body))]
    return Reply(200, [*headers, (b"cache-control", b"public, max-age=86400")], body)


@cache
def _version() -> str:
    return fingerprint_of(b"".join(_file("assets", name) for name in ASSETS))[:8]


def _mood(page: Page) -> str:
    if page.state in ("running", "download", "done"):
        return page.state
    if page.state in _WAITS or page.status in (429, 503):
        return "later"
    return "trouble" if page.status >= 500 else "stopped" if page.status == 410 else "notice"
