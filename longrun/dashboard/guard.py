"""Lets in only whoever has the link.

The secret is the first segment of every path. A cookie would go to each other port of the host.
"""

import re
from secrets import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since a tunnel may have its own. Any other name may be one that was rebound to us.
_IS_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE).fullmatch
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app = app
        self._secret = secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        app = self._app if refusal is None else PlainTextResponse(refusal, 403)
        await app(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> str | None:
        headers, first = Headers(scope=scope), scope["path"][1:].partition("/")[0]
        if not _IS_LOOPBACK(host := headers.get("host", "")):
            return "The dashboard answers only to 127.0.0.1 and localhost."
        if not compare_digest(first.encode(errors="replace"), self._secret):
            return "Open the link that longrun dashboard printed. It changes at each start."
        # No other site's page can send this header, since no preflight is ever allowed.
        is_ours = "x-longrun-dashboard" in headers
        if scope["method"] not in ("GET", "HEAD") and not (
            is_ours and headers.get("origin") in (None, f"http://{host}")
        ):
            return "Only the dashboard's own page may change a job."
        return None
