"""What a client is told, checked."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from httpx2 import URL, InvalidURL, Response

from longrun import ConfigError
from longrun.client.answers import JobUpdate
from longrun.core.checks import Duration

_is_host = re.compile(rb"[\w.-]*|[0-9a-fA-F.]*:.*").fullmatch  # The second is IPv6.

OnProgress = Callable[[JobUpdate], object]
OnRetry = Callable[[Response | Exception, float], object]


class FollowOptions(TypedDict, total=False):
    on_progress: OnProgress | None
    """Called about once a second while the job runs. `AsyncClient` awaits an async function."""
    on_job: Callable[[str], object] | None
    """Called once with the job's URL, as soon as the server has named it."""
    on_retry: OnRetry | None
    """Called with the response or error, and the seconds until the next try."""
    timeout: Duration | None
    """For the whole call, in place of the client's."""
    headers: Mapping[str, str] | None


class CallOptions(FollowOptions, total=False):
    idempotency_key: str | None
    """By default a new one. Pass your own to make the call safe to repeat after a crash."""
    honours_keys: bool
    """Vouches that this is a job route, so a request whose fate is unknown may be resent."""
    params: Any
    json: Any
    content: Any
    data: Any
    files: Any


def web_url(text: str | URL, base: URL | None = None) -> URL:
    """An http or https URL. No error repeats it, since it may hold a password."""
    try:
        url = URL(str(text).strip())
        url = base.join(url) if base else url
        url.host.encode("idna")
    except (InvalidURL, UnicodeError) as error:
        raise ConfigError(f"the URL is malformed: {error}") from None
    if not _is_host(url.raw_host):
        raise ConfigError("the URL is malformed: its host is neither a name nor an address")
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 65536:
        raise ConfigError("the URL needs http:// or https://, a host, and no port over 65535")
    return url


def authorization(token: object) -> str:
    words = token.split() if isinstance(token, str) else []
    if len(words) == 2 and words[0].lower() == "bearer":
        del words[0]
    if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
        raise ConfigError("token must be one word of printable ASCII")
    return f"Bearer {words[0]}"
