"""The demo's made-up accounts, and how a request names one."""

from collections.abc import Mapping

from longrun import Caller, Request

CREDENTIALS = {"smbk_acme_1": "acme", "smbk_acme_2": "acme", "smbk_other_1": "other"}
SESSIONS = {"acme-session": "acme", "other-session": "other"}


def caller_of(path: str, headers: Mapping[str, str], cookies: Mapping[str, str]) -> Caller | None:
    # A browser sends its cookie on any site's behalf, so a cookie opens the dashboard alone.
    if path.startswith("/dashboard/"):
        known, credential = SESSIONS, cookies.get("session", "")
    else:
        scheme, _, token = headers.get("authorization", "").strip().partition(" ")
        known, credential = CREDENTIALS, token.strip() if scheme.lower() == "bearer" else ""
    return Caller(known[credential], credential) if credential in known else None


async def identify(request: Request) -> Caller | None:
    return caller_of(request.path, request.headers, request.cookies)
