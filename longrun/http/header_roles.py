"""Which headers and cookies tell two requests apart, going by their names."""

import re
from functools import lru_cache
from typing import NamedTuple

from longrun.core.caller import Caller


def _words(words: bytes) -> re.Pattern[bytes]:
    """Finds one of `words` in a name, also with an ending, as in `X-TenantId`."""
    endings = b"s|ids?|key|name|slug|code|domain|uuid"
    return re.compile(
        rb"(?:^|[-_.])x?(?:%s)(?:%s)?(?:$|[-_.])" % (words.replace(b" ", b"|"), endings)
    )


def _names(names: bytes) -> re.Pattern[bytes]:
    return re.compile(b"|".join(names.split()), re.IGNORECASE)


_PICKS_A_TENANT = _words(
    b"tenant tenancy org organi[sz]ation (?:sub)?account project shop store workspace team company "
    b"customer merchant business brand realm site subscription branch environment "
    b"behalf impersonat(?:e|ion) forwarded-host"
)
_NAMES_A_CALLER = _words(
    b"authorization auth authentication api(?=key|token) access(?=key|token) key token secret "
    b"password credential session user email principal (?:client-)?cert identity consumer subject "
    b"client-?id dn jwt(?!-assertion)"  # A gateway signs its assertion anew for each attempt.
)
# These differ between two attempts at one request, or are compared in another way.
_OF_THE_ATTEMPT = _names(
    rb"""host content-(type|length|digest|md5) (x-)?idempotency-key prefer date expect
    connection keep-alive te transfer-encoding accept-encoding cache-control pragma priority
    sec-fetch-.* (sec-)?purpose dpop cookie last-event-id
    .*(request|correlation|invocation|span|trace)[-_]?id .*(retry|attempt).* .*request-(start|time)
    traceparent tracestate baggage b3 x-b3-.* sentry-trace newrelic x-datadog-.* amz-sdk-request
    x-cloud-trace-context elastic-apm-.* request-context x-queue-start x-timer
    via forwarded x-forwarded-(for|port|server) x-original-forwarded-for x-real-ip cdn-loop
    (true|fly|fastly|x)-client-ip cf-(ray|connecting-ip) x-varnish x-envoy-.* x-amz-cf-id
    x-azure-ref x-arr-log-id x-vercel-id fastly-ff cloudfront-viewer-address"""
)
_NO_CREDENTIAL = _names(rb"user-agent .*[cx]srf.*")
_COOKIES_OF_THE_ATTEMPT = _names(
    rb"""awsalb.* awselb.* gclb serverid srv route routeid ingresscookie arraffinity.* bigipserver.*
    applicationgatewayaffinity.* __cf.* _cfuvid cf_clearance heroku-session-affinity
    _ga.* _gid _gcl_.* __utm. _fb[pc] _hj.* _cl[cs]k _uet[sv]id _pk_.* _dd_s __hs.* hubspotutk
    ajs_.* amp_.* mp_.*_mixpanel ph_.*_posthog optanon.* intercom-.* longrun_[0-9a-f]+"""
)
_COOKIES_THAT_NAME_NOBODY = _names(rb".*[cx]srf.* messages _?flash.*")
_NAMES_A_LOGIN = re.compile(rb"sess|auth|token|jwt|login|identity|sid$", re.IGNORECASE)


class Roles(NamedTuple):
    """Names of headers, in order."""

    tenant: tuple[bytes, ...]
    caller: tuple[bytes, ...]
    tenant_or_caller: tuple[bytes, ...]
    lasting: tuple[bytes, ...]  # All that a retry would send unchanged.

    def bound_to_a_key(self, caller: Caller) -> tuple[bytes, ...]:
        """Without a credential, the app may have a login of which longrun was not told."""
        return self.tenant if caller.owner else self.tenant_or_caller


@lru_cache(maxsize=256)
def roles_of(names: tuple[bytes, ...]) -> Roles:
    lasting = sorted(name for name in names if not _OF_THE_ATTEMPT.fullmatch(name))
    tenant = [name for name in lasting if _PICKS_A_TENANT.search(name)]
    caller = [
        it for it in lasting if _NAMES_A_CALLER.search(it) and not _NO_CREDENTIAL.fullmatch(it)
    ]
    return Roles(tuple(tenant), tuple(caller), tuple(sorted({*tenant, *caller})), tuple(lasting))


def lasting_cookies(header: bytes, *, of_the_caller: bool = False) -> list[bytes]:
    """All but load balancers' and analytics'; with `of_the_caller`, nor CSRF's and messages'."""
    return sorted(
        cookie
        for cookie in map(bytes.strip, header.split(b";"))
        if cookie and not _COOKIES_OF_THE_ATTEMPT.fullmatch(name := cookie.partition(b"=")[0])
        if not (of_the_caller and _COOKIES_THAT_NAME_NOBODY.fullmatch(name))
    )


def cookies_in(header: bytes | None) -> dict[bytes, bytes]:
    pairs = (it.partition(b"=") for it in (header or b"").split(b";"))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}


def login_cookies(header: bytes | None, known_name: str | None) -> dict[bytes, bytes]:
    """Those that seem to hold a login; failing that, all that tell one browser from another."""
    own = cookies_in(b";".join(lasting_cookies(header or b"", of_the_caller=True)))
    known = (known_name or "").encode()
    return {it: own[it] for it in own if it == known or _NAMES_A_LOGIN.search(it)} or own
