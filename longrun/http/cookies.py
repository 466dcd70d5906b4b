"""A handler's cookies: stored sealed under what its request presented, and handed over once."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence

from msgspec import Struct, msgpack

from longrun.core.claim import Claim
from longrun.core.errors import StoreUnavailable
from longrun.core.outcome import Answer, Header
from longrun.engine.engine import Engine
from longrun.http.header_roles import cookies_in, login_cookies, roles_of
from longrun.http.reply import Reply
from longrun.http.request import Request
from longrun.http.sealing import Seal, WrongSecret

# The last of a stored answer's headers. No version that replays it as it is sets a cookie by that.
SEALED = b"longrun-sealed"
_PLACE = ("cookies", 0)


class _Envelope(Struct, array_like=True):
    """Part of the stored format. The values of the named headers and cookies are its key."""

    headers: Sequence[bytes]
    cookies: Sequence[bytes]
    replaces_session: bool
    contents: bytes


def sealed(request: Request, set_cookies: Sequence[bytes]) -> Header:
    headers, cookies = _what_names_the_caller(request)
    sent = cookies_in(request.header(b"cookie"))
    changed = cookies_in(b";".join(it.partition(b";")[0] for it in set_cookies))
    replaces = any(changed.get(name, sent[name]) != sent[name] for name in cookies)
    contents = _seal_of(request, headers, cookies).close(msgpack.encode(set_cookies), *_PLACE)
    envelope = _Envelope(headers, cookies, replaces, contents)
    return SEALED, urlsafe_b64encode(msgpack.encode(envelope))


def split_off_cookies(
    job: Claim, stored: Sequence[Header]
) -> tuple[Sequence[Header], tuple[Claim, bytes] | None]:
    """A stored answer's headers for a `Reply`, and its `sealed`."""
    if stored and stored[-1][0] == SEALED:
        return stored[:-1], (job, stored[-1][1])
    return stored, None


def replaces_session(answer: Answer | None) -> bool:
    if answer is None or not answer.headers or answer.headers[-1][0] != SEALED:
        return False
    return _envelope(answer.headers[-1][1]).replaces_session


def session_cookies(request: Request) -> dict[bytes, bytes]:
    """Those that may keep this browser logged in."""
    return login_cookies(request.header(b"cookie"), request.site.framework.session_cookie())


async def hand_over(engine: Engine, request: Request, reply: Reply) -> bool:
    """Give a reply its job's cookies if they are this request's due, and say whether they were."""
    if reply.sealed is None:
        return False
    (job, stored), reply.sealed = reply.sealed, None
    if reply.header(b"set-cookie") is not None:  # The request that started the job has them.
        await _note_delivery(engine, request, job)
        return True
    envelope = _envelope(stored)
    seal = _seal_of(request, envelope.headers, envelope.cookies)
    try:
        set_cookies = msgpack.decode(seal.open(envelope.contents, *_PLACE))
    except WrongSecret:
        return False
    if request.held_for is not None:
        await _note_delivery(engine, request, job)
    elif not await engine.memos.is_first(request.runtime, "cookies", job):
        return False
    reply.headers += [(b"set-cookie", it) for it in set_cookies]
    return True


async def _note_delivery(engine: Engine, request: Request, job: Claim) -> None:
    try:
        if not await request.has_hung_up():
            await engine.memos.is_first(request.runtime, "cookies", job)
    except StoreUnavailable as error:  # A request that has waited gets its answer all the same.
        engine.note_outage(error)


def _what_names_the_caller(request: Request) -> tuple[list[bytes], list[bytes]]:
    """The names of headers and cookies: few, since a later request must repeat them all."""
    sent, caller = request.by_name, request.caller
    # A credential that is only the caller's name is the same on all their devices.
    if caller and caller.credential and caller.credential not in (caller.account, caller.user):
        credential = caller.credential.encode("latin-1", "replace")
        roles, cookies = roles_of(tuple(sent)), cookies_in(sent.get(b"cookie"))
        if names := [name for name, it in cookies.items() if it.strip(b'"') == credential]:
            return [], names
        if names := [it for it in roles.lasting if sent[it].split()[-1:] == [credential]]:
            return names, []
    return [*roles_of(tuple(sent)).caller], [*session_cookies(request)]


def _seal_of(request: Request, headers: Sequence[bytes], cookies: Sequence[bytes]) -> Seal:
    sent = cookies_in(request.site.framework.steady_cookies(request.header(b"cookie") or b""))
    presented = ([*map(request.header, headers)], [*map(sent.get, cookies)])
    return Seal([msgpack.encode(presented)])


def _envelope(stored: bytes) -> _Envelope:
    return msgpack.decode(urlsafe_b64decode(stored), type=_Envelope)
