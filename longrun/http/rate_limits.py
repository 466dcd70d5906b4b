"""Applies a request's rate limits, and words their figures."""

import math
from collections.abc import Container, Iterable
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import AnyStr

from longrun.core.caller import Caller, digest
from longrun.core.outcome import Header
from longrun.core.policy import Limit
from longrun.core.token_bucket import TIME_SLACK, Decision, Draw
from longrun.engine.engine import Engine
from longrun.engine.events import Refused
from longrun.http.addresses import counted_as
from longrun.http.identity import Identifier
from longrun.http.refusals import HttpError
from longrun.http.request import Request
from longrun.http.router import Plan

RATE_HEADERS = frozenset({b"x-ratelimit-limit", b"x-ratelimit-remaining", b"x-ratelimit-reset"})
_EPOCH = datetime(1970, 1, 1)
_HALF_SLACK = TIME_SLACK / 2


class RateLimits:
    def __init__(self, engine: Engine, identifier: Identifier) -> None:
        self._take = engine.take
        self._emit = engine.emit
        self._identifier = identifier

    async def apply(self, request: Request, plan: Plan) -> list[Header]:
        """Count the request, and return the headers of its most specific limit, or raise a 429."""
        limits = plan.limits
        figures: list[Header] = []
        if plan.breadths:
            limits = _in_order_for(await self._identifier.identify(request), plan)
        draws: list[Draw] = []  # They share a trip to the store.
        for limit in limits:
            if limit.needs_caller and request.identified is None:
                if draws and not self._identifier.is_instant:  # A refusal spares the lookup.
                    figures = self._figures(draws, await self._take(request.runtime, draws))
                    draws = []
                await self._identifier.identify(request)
            if (subject := _subject(limit, request)) is not None:
                for name, rate, cost in limit.fixed_charges or limit.charges(request.caller):
                    draws.append((name, subject, rate, cost))
        return self._figures(draws, await self._take(request.runtime, draws)) if draws else figures

    def _figures(self, draws: list[Draw], decisions: list[Decision]) -> list[Header]:
        decision = decisions[-1]
        headers = [
            (b"x-ratelimit-limit", b"%d" % decision.limit),
            (b"x-ratelimit-remaining", b"%d" % decision.remaining),
            (b"x-ratelimit-reset", iso_time(math.ceil(decision.reset_at - _HALF_SLACK))),
        ]
        if decision.allowed:
            return headers
        name, _, rate, _ = draws[len(decisions) - 1]
        if self._emit is not None:
            self._emit(Refused("rate_limit", name.partition("\t")[0]))
        wait = max(1, math.ceil(decision.retry_after - _HALF_SLACK))
        message = (
            f"The limit is {rate.count} every {rate.period:g} s. "
            f"Nothing was started: send the request again in {wait} s."
        )
        raise HttpError(429, "Rate limit exceeded", message, retry_after=wait, headers=headers)


def with_figures(
    headers: Iterable[tuple[AnyStr, AnyStr]],
    figures: list[tuple[AnyStr, AnyStr]],
    names: Container[object] = RATE_HEADERS,
) -> list[tuple[AnyStr, AnyStr]]:
    """An answer's headers, with longrun's rate-limit figures in place of any of the app's."""
    merged = []
    for header in headers:
        if header[0].lower() not in names:
            merged.append(header)
    merged += figures
    return merged


def _subject(limit: Limit, request: Request) -> str | None:
    """Whose bucket a request draws from."""
    per, caller = limit.per, request.caller
    if per == "credential":
        if caller is not None and caller.credential_digest:
            return caller.credential_digest
    elif per == "account":
        if caller is not None:
            return caller.account
    elif callable(per):
        chosen = per(request)
        return None if chosen is None else digest(str(chosen))  # It may well be a credential.
    address = counted_as(request.client or "")
    return address if per == "ip" else "\0" + address  # Apart from an account of that name.


def _in_order_for(caller: Caller | None, plan: Plan) -> tuple[Limit, ...]:
    ranks = {}
    for limit, breadth in zip(plan.limits, plan.breadths, strict=True):
        if rates := limit.rates_for(caller):
            ranks[limit] = (breadth, -rates[-1].per_second, -rates[-1].size)
    return tuple(sorted(ranks, key=ranks.__getitem__))


def iso_time(epoch_seconds: int) -> bytes:
    """In two parts that repeat, where the whole differs with each caller."""
    return _iso_hour(epoch_seconds // 3600) + _iso_rest(epoch_seconds % 3600)


@lru_cache(maxsize=4096)
def _iso_hour(epoch_hours: int) -> bytes:
    return (_EPOCH + timedelta(hours=epoch_hours)).isoformat(timespec="hours").encode()


@cache
def _iso_rest(seconds: int) -> bytes:
    return b":%02d:%02dZ" % divmod(seconds, 60)
