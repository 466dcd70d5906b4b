"""Who is calling: the ready-made `identify` functions, and how any such function is called."""

import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from longrun.core import checks
from longrun.core.caller import Caller, identifier
from longrun.core.errors import ConfigError
from longrun.http.redaction import redacted_traceback
from longrun.http.refusals import TurnedAway
from longrun.http.request import Request
from longrun.runtime.threads import run_blocking
from longrun.runtime.timers import Timers
from longrun.runtime.workers import BoundedWorkers

logger = logging.getLogger("longrun")

Identify = Callable[[Request], Caller | Awaitable[Caller | None] | None]
Lookup = Mapping[str, Any] | Callable[[str], Any]
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")

# Strangers can ask for lookups before any limit applies, and each may take a database connection.
_MOST_LOOKUPS = 40
_MOST_CACHED = 16384
_MAKERS = {"api_key_header", "bearer_token", "first_of", "single_account"}
_MAKERS |= {"drf_user", "from_dependency", "login_user", "session_user"}


class HeaderCredential:
    """An `identify` that finds a credential in a header, and asks a lookup for its account."""

    def __init__(self, header: str, lookup: Lookup, *, bearer: bool) -> None:
        if not isinstance(lookup, Mapping) and not callable(lookup):
            raise ConfigError(
                "lookup must be a mapping from credential to account, or a function that gives "
                f"the account or None, not a {type(lookup).__name__}"
            )
        if isinstance(lookup, dict) and not all(it and isinstance(it, str) for it in lookup):
            raise ConfigError(
                "each credential in lookup must be text: is an environment variable unset?"
            )
        self.header = header
        self.bearer = bearer
        self.challenge = "Bearer" if bearer else f'ApiKey header="{header}"'
        self.blocks = not isinstance(lookup, Mapping)
        self.is_async = is_async(lookup)
        self._name = header.lower().encode()
        # A mapping is asked each time. This only saves parsing the header and digesting it.
        self._known: dict[bytes | None, Caller] = {}
        self._lookup = lookup.get if isinstance(lookup, Mapping) else lookup

    def __call__(self, request: Request) -> Caller | Awaitable[Caller | None] | None:
        sent = request.header(self._name)
        known = self._known.get(sent)
        credential = known.credential if known is not None else self._credential_in(sent)
        account = self._lookup(credential) if credential else None
        if known is not None and account == known.account:
            return known
        if account is None:
            return None
        if inspect.isawaitable(account):
            return _caller_when_known(account, credential)
        caller = _caller_of(account, credential)
        if not self.blocks and not isinstance(account, Caller):
            if len(self._known) >= _MOST_CACHED:
                self._known.clear()
            self._known[sent] = caller
        return caller

    def _credential_in(self, sent: bytes | None) -> str:
        credential = (sent or b"").decode("latin-1").strip()
        if not self.bearer:
            return credential
        words = credential.split(None, 1)
        return words[1] if len(words) == 2 and words[0].lower() == "bearer" else ""


async def _caller_when_known(lookup: Awaitable[Any], credential: str | None) -> Caller | None:
    account = await lookup
    return None if account is None else _caller_of(account, credential)


def _caller_of(found: Any, credential: str | None) -> Caller:
    if not isinstance(found, Caller):
        return Caller(found, credential)
    if found.credential or found.user:
        return found
    return Caller(found.account, credential, state=found.state)


class SingleAccount:
    blocks = False

    def __init__(self, account: str) -> None:
        self._caller = Caller(account)

    def __call__(self, request: Request) -> Caller:
        return self._caller


class FirstOf:
    def __init__(self, options: tuple[Identify, ...]) -> None:
        self.options = options
        self.is_async = any(map(is_async, options))
        self.blocks = not all(map(is_instant, options))
        self.challenge = ", ".join(dict.fromkeys(map(_challenge_of, options)))

    def __call__(self, request: Request) -> Any:
        asking = _ask(self, request, None)
        return asking if self.blocks and request.runtime.suspends else run_blocking(asking)


class UserAccounts:
    """Makes a `Caller` of a framework's user, who is one credential on all devices and tokens."""

    def __init__(self, maker: str, account: Callable[[Any], Any] | None, shared: bool) -> None:
        if account is not None and not callable(account):
            raise ConfigError(
                f"account must be a function of the user, and identify must be {maker}(), "
                f"with the brackets; got a {type(account).__name__}"
            )
        self._account = account
        self._is_private = not checks.flag("shared", shared)

    def caller_of(self, user: Any, user_id: Any, state: str = "") -> Caller | None:
        account = user_id if self._account is None else self._account(user)
        if account is None:
            return None
        name = identifier("user", user_id)
        return Caller(account, f"user {name}", name if self._is_private else None, state=state)


def first_of(*identify: Identify) -> Identify:
    """Ask each in turn until one knows the caller. If none does, the first refusal is sent."""
    if not identify:
        raise ConfigError("first_of needs at least one identify function")
    return FirstOf(tuple(map(_checked, identify)))


def bearer_token(lookup: Lookup) -> Identify:
    """Know callers by `Authorization: Bearer <credential>`.

    Args:
        lookup: A mapping from credential to account; or a function, sync or async, that gives
            the account, a `Caller` or `None`.
    """
    return HeaderCredential("Authorization", lookup, bearer=True)


def api_key_header(name: str, lookup: Lookup) -> Identify:
    """Know callers by the credential in the header `name`. `lookup` is as for `bearer_token`."""
    if not isinstance(name, str) or not HEADER_NAME.fullmatch(name.strip()):
        raise ConfigError(f"name must be a header's name, such as 'X-API-Key', not {name!r}")
    return HeaderCredential(name.strip(), lookup, bearer=False)


def single_account(account: str = "default") -> Identify:
    """Treat all callers as one account, for a service without logins."""
    return SingleAccount(account)


def is_async(function: object) -> bool:
    return (
        inspect.iscoroutinefunction(function)
        or inspect.iscoroutinefunction(type(function).__call__)
        or getattr(function, "is_async", False) is True
    )


def is_instant(identify: object) -> bool:
    return isinstance(identify, HeaderCredential | SingleAccount | FirstOf) and not identify.blocks


def _challenge_of(identify: object) -> str:
    return getattr(identify, "challenge", "Bearer")


def _checked(identify: Identify) -> Identify:
    if not callable(identify):
        raise ConfigError(
            "identify must be a function from a request to a Caller or None, such as "
            "bearer_token({...}), or single_account() for a service without logins"
        )
    is_ours = inspect.isfunction(identify) and str(identify.__module__).startswith("longrun.")
    if is_ours and identify.__name__ in _MAKERS:
        raise ConfigError(f"identify must be {identify.__name__}(...), with the brackets")
    return identify


class Identifier:
    """Asks `identify` once for a request, and leaves the outcome on it."""

    def __init__(self, identify: Identify, timers: Timers, deadline: float) -> None:
        self._timers = timers
        self._workers = BoundedWorkers(_MOST_LOOKUPS)
        self._deadline = deadline
        self.is_instant = is_instant(_checked(identify))
        # Python calls a bound method faster than the object that has it.
        self._identify: Identify = identify.__call__ if self.is_instant else identify  # type: ignore[operator]
        self._given = identify
        self.challenge = _challenge_of(identify)

    async def identify(self, request: Request, is_for_a_job: bool = False) -> Caller | None:
        """For a limit, an instant answer will do. For a job, the app's middleware has a say too."""
        is_instant = self.is_instant
        if is_for_a_job and is_instant and request.site.framework.has_probe:
            is_instant, request.caller, request.identified = False, None, None
        if request.identified is None:
            try:
                found = self._identify(request) if is_instant else await self._ask(request)
                if found is not None and not isinstance(found, Caller):
                    kind = type(found).__name__
                    raise TypeError(f"identify must return a Caller or None, not a {kind}")
                request.caller, request.identified = found, True
            except TurnedAway as refusal:
                request.refusal, request.identified = refusal, True
            except Exception as error:
                request.identified = False
                logger.error("identify failed\n%s", redacted_traceback(error, request))
        return request.caller

    async def _ask(self, request: Request) -> object:
        with request.runtime.until(self._timers, self._timers.now() + self._deadline):
            ask = partial(_ask, self._given, request, self._workers)
            return await request.site.framework.around_identify(request, ask)


async def _ask(identify: Identify, request: Request, workers: BoundedWorkers | None) -> object:
    if isinstance(identify, FirstOf):
        refusal = None
        for option in identify.options:
            try:
                if (found := await _ask(option, request, workers)) is not None:
                    return found
            except TurnedAway as error:
                refusal = refusal or error
        if refusal is not None:
            raise refusal
        return None
    runtime, framework = request.runtime, request.site.framework
    if is_async(identify) or is_instant(identify):
        found = identify(request)
    else:
        found = await runtime.call(framework.call_identify, identify, request, workers=workers)
    if runtime.suspends and inspect.isawaitable(found):
        return await framework.await_identify(found)
    return found
