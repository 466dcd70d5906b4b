"""The one origin that a client talks to, and what the client has learned about it."""

from functools import lru_cache
from typing import Any

from httpx2 import URL, Headers, InvalidURL, Timeout

from longrun import ConfigError
from longrun.client.settings import authorization, web_url
from longrun.core import checks
from longrun.core.checks import Duration

_MOST_ROUTES = 1024
_RETRY_FOR = 120.0
_RETRY_FIRST_CONTACT_FOR = 5.0  # Silence from the start is more often a typo than a restart.
_TIMEOUTS = Timeout(100, connect=10)  # longrun starts every answer within 90 s.


class Api:
    def __init__(
        self,
        base_url: str | URL,
        token: str | None,
        timeout: Duration | None,
        retry_for: Duration | None,
        options: dict[str, Any],
    ) -> None:
        url = web_url(base_url)
        if options.get("follow_redirects"):
            raise ConfigError("follow_redirects could take a credential elsewhere: leave it out")
        if url.query:
            raise ConfigError("base_url takes no query: pass params=... instead")
        self.http_options = {**options, "headers": Headers(options.get("headers"))}
        self.http_options["timeout"] = _TIMEOUTS
        if token is not None:
            self.http_options["headers"]["Authorization"] = authorization(token)
        elif url.userinfo:  # Out of the URL, which errors repeat.
            self.http_options.setdefault("auth", (url.username, url.password))
        self._base = url.copy_with(userinfo=b"", raw_path=url.raw_path.rstrip(b"/") + b"/")
        self.timeout = None if timeout is None else checks.seconds("timeout", timeout)
        self._retry_for = (
            None if retry_for is None else checks.seconds("retry_for", retry_for, may_be_zero=True)
        )
        self.has_answered = False
        self._job_routes: set[tuple[str, str]] = set()
        # Parsing a URL costs more than all else that the client adds to a quick call.
        self.url_of = lru_cache(_MOST_ROUTES)(self._url_of)

    @property
    def retry_for(self) -> float:
        if self._retry_for is not None:
            return self._retry_for
        return _RETRY_FOR if self.has_answered else _RETRY_FIRST_CONTACT_FOR

    def owns(self, url: URL) -> bool:
        return url.scheme == self._base.scheme and url.netloc == self._base.netloc

    def job_url(self, reference: str | URL) -> URL:
        """A job's path already has the mount prefix, so it does not go below `base_url`."""
        url = web_url(reference, self._base)
        if not self.owns(url):
            raise ConfigError(f"this client calls only the origin of {self._base}: make another")
        return url.copy_with(userinfo=b"")

    def learn_job_route(self, route: tuple[str, str]) -> None:
        if len(self._job_routes) >= _MOST_ROUTES:
            self._job_routes.clear()
        self._job_routes.add(route)

    def is_job_route(self, route: tuple[str, str]) -> bool:
        return route in self._job_routes

    def _url_of(self, path: str | URL) -> URL:
        try:
            url = URL(path)
        except (InvalidURL, UnicodeError) as error:
            raise ConfigError(f"the path is malformed: {error}") from None
        return self.job_url(url if url.scheme else f"{self._base}{str(path).lstrip('/')}")
