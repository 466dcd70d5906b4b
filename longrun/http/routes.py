"""The routes whose requests run as jobs."""

import copy
import json
from collections.abc import Callable, Iterable
from typing import Any

from longrun.core import checks
from longrun.core.errors import ConfigError
from longrun.core.outcome import Answer, InBlob
from longrun.core.patterns import Pattern, parse_pattern
from longrun.core.policy import Kind
from longrun.http.identity import HEADER_NAME, is_async
from longrun.http.request import Headers


class HandlerAnswer:
    """What `frees_key` sees."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self.status = answer.status

    @property
    def headers(self) -> Headers:
        return Headers(self._answer.headers)

    @property
    def body(self) -> bytes:
        assert not isinstance(self._answer.body, InBlob), "it has not been stored yet"
        return self._answer.body[:]

    def json(self) -> Any:
        return json.loads(self.body)


class Route:
    """A route whose requests run as jobs.

    Args:
        pattern: Such as "POST /schedules/{id}/trigger".
        kind: By default, one with the default settings that is named after the pattern.
        frees_key: Says of an answer that no work was done, so that a retry with its key may run.
        expired_message: Tells a caller where to look once the answer is no longer kept.
        require_key: Refuse a request that has no `Idempotency-Key`.
        vary: The headers that make two requests with one key different.
        join: Whether a request without a key joins a running job that is just like it.
    """

    def __init__(
        self,
        pattern: str,
        kind: Kind | None = None,
        *,
        frees_key: Callable[[HandlerAnswer], bool] | None = None,
        expired_message: str | None = None,
        require_key: bool = False,
        vary: str | Iterable[str] = ("Accept",),
        join: bool = True,
    ) -> None:
        self.pattern = parse_pattern(pattern)
        self.name = str(self.pattern)
        self.example = self.pattern.example()  # A path, or a template, to which it applies.
        if kind is not None and not isinstance(kind, Kind):
            raise ConfigError(f"kind must be a Kind, such as Kind('export'), not {kind!r}")
        self.kind = kind or Kind(" ".join(pattern.split()))
        checks.optional_function("frees_key", frees_key)
        if is_async(frees_key):
            raise ConfigError("frees_key must be a plain function, not an async one")
        self.frees_key = frees_key
        if expired_message is not None and not isinstance(expired_message, str):
            raise ConfigError(f"expired_message must be text, not {expired_message!r}")
        self.expired_message = expired_message
        self.require_key = checks.flag("require_key", require_key)
        self.join = checks.flag("join", join)
        self.vary = _header_names(vary)

    def placed(self, pattern: Pattern, name: str, example: str, kind: Kind | None) -> "Route":
        """The same route on another pattern."""
        route = copy.copy(self)
        route.pattern, route.name, route.example = pattern, name, example
        route.kind = kind or Kind(name)
        return route

    def __repr__(self) -> str:
        return f"<Route {self.name} of kind {self.kind.name!r}>"


def _header_names(vary: object) -> tuple[bytes, ...]:
    names = (
        vary.split(",")
        if isinstance(vary, str)
        else list(vary)
        if isinstance(vary, Iterable)
        else [vary]
    )
    if not all(isinstance(name, str) and HEADER_NAME.fullmatch(name.strip()) for name in names):
        raise ConfigError(f"vary must list names of headers, such as ('Accept',), not {vary!r}")
    if any(str(name).strip().startswith("HTTP_") for name in names):
        raise ConfigError(f"vary takes headers as they are sent, such as 'X-Shop', not {vary!r}")
    return tuple(sorted({str(name).strip().lower().encode() for name in names}))
