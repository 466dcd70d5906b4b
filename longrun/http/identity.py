"""Who is calling: the ready-made `identify` functions, and how any such function is called."""

import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from longrun.core.caller import Caller
from longrun.core.errors import ConfigError
from longrun.http.framework import Framework
from longrun.http.redaction import redacted_traceback
from longrun.http.request import Request
from longrun.runtime.timers import Timers
from longrun.runtime.workers import BoundedWorkers

logger = logging.getLogger("longrun")

Identify = Callable[[Request], Caller | Awaitable[Caller | None] | None]
Lookup = Mapping[str, Any] | Callable[[str], Any]
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")

# Strangers can ask for lookups before any limit applies, and each may take a database connection.
_MOST_LOOKUPS = 40
_MOST_CACHED = 16384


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
        caller = Caller(account, credential)
        if not self.blocks:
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
    return None if account is None else Caller(account, credential)


class SingleAccount:
    blocks = False

    def __init__(self, account: str) -> None:
        self._caller = Caller(account)

    def __call__(self, request: Request) -> Caller:
        return self._caller


def bearer_token(lookup: Lookup) -> Identify:
    """Know callers by `Authorization: Bearer <credential>`.

    Args:
        lookup: A mapping from credential to account; or a function, sync or async, that gives
            the account or `None`.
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


class Identifier:
    """Asks `identify` once for a request, and leaves the outcome on it."""

    def __init__(self, identify: Identify, timers: Timers, deadline: float) -> None:
        makers: list[object] = [bearer_token, api_key_header, single_account]
        if identify in makers:
            raise ConfigError(f"identify must be {identify.__name__}(...), with the brackets")
        if not callable(identify):
            raise ConfigError(
                "identify must be a function from a request to a Caller or None, such as "
                "bearer_token({...}), or single_account() for a service without logins"
            )
        self._timers = timers
        self._workers = BoundedWorkers(_MOST_LOOKUPS)
        self._deadline = deadline
        self.is_async = is_async(identify)
        self._is_instant = (
            isinstance(identify, HeaderCredential | SingleAccount) and not identify.blocks
        )
        # Python calls a bound method faster than the object that has it.
        self._identify: Identify = identify.__call__ if self._is_instant else identify  # type: ignore[operator]
        self.challenge: str = getattr(identify, "challenge", "Bearer")

    def settles(self, request: Request) -> bool:
        """Identify the caller if that takes no wait. If this is false, await `identify`."""
        if request.identified is not None:
            return True
        if self._is_instant:
            try:
                request.caller = self._identify(request)  # type: ignore[assignment]
                request.identified = True
            except Exception as error:
                self._fail(request, error)
        return self._is_instant

    async def identify(self, request: Request) -> None:
        deadline = self._timers.now() + self._deadline
        try:
            self._accept(
                request, await request.runtime.within(self._timers, deadline, self._ask(request))
            )
        except Exception as error:
            self._fail(request, error)

    async def _ask(self, request: Request) -> object:
        runtime = request.runtime
        framework = request.site.framework if request.site else Framework()
        found = (
            self._identify(request)
            if self.is_async
            else await runtime.call(
                framework.call_identify, self._identify, request, workers=self._workers
            )
        )
        if runtime.suspends and inspect.isawaitable(found):
            return await framework.await_identify(found)
        return found

    def _accept(self, request: Request, found: object) -> None:
        if found is not None and not isinstance(found, Caller):
            raise TypeError(f"identify must return a Caller or None, not a {type(found).__name__}")
        request.caller, request.identified = found, True

    def _fail(self, request: Request, error: Exception) -> None:
        request.identified = False
        logger.error("identify failed\n%s", redacted_traceback(error, request))
