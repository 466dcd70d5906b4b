"""The settings that `Longrun`, `Jobs` and `AsyncJobs` share."""

import inspect
import re
from typing import TypedDict, Unpack

from longrun.core import checks
from longrun.core.account_lru import Allowance
from longrun.core.checks import Duration
from longrun.core.errors import ConfigError
from longrun.engine.events import Hook, guarded
from longrun.runtime.clock import SYSTEM_CLOCK, Clock
from longrun.stores.protocol import Terms

_OF_LONGRUN = (
    "routes",
    "limits",
    "jobs_path",
    "header_prefix",
    "poll_wait",
    "page_wait",
    "trusted_proxies",
    "proxy_header",
)


class JobSettings(TypedDict, total=False):
    namespace: str
    """Keeps services that share a store apart. Changing it forgets every key."""
    max_finished: int
    """The answers that an account keeps: 500. One more evicts another."""
    max_kept_bytes: int
    """The size of those answers in all: 1 GiB."""
    evict: str
    """Which answer goes: "lru", the least recently used, or "oldest", the first finished."""
    lease: Duration
    """How soon a dead process's jobs read as interrupted: 30 s. Too short, and a pause does too."""
    drain: Duration
    """How long jobs may go on at shutdown: 25 s. Keep it below the server's graceful timeout."""
    max_jobs: int
    """The jobs that one process runs at once: 1000. One account may have half of them."""
    max_result_bytes: int
    """The largest answer: 256 MiB."""
    on_event: Hook | None
    """Called with each event. It runs on the request's path, so it must not block."""
    clock: Clock | None
    """For tests: see `longrun.testing.VirtualClock`."""


class Settings:
    """`JobSettings`, checked and with their defaults."""

    def __init__(self, patience: float = 3.0, /, **given: Unpack[JobSettings]) -> None:
        for unknown in given.keys() - JobSettings.__optional_keys__:
            import difflib

            close = difflib.get_close_matches(
                unknown, [*JobSettings.__optional_keys__, *_OF_LONGRUN], 1
            )
            cure = (
                f"did you mean {close[0]}?"
                if close and close != [unknown]
                else "see the manual's Settings"
            )
            raise TypeError(f"there is no setting {unknown!r} here: {cure}")
        self.drain = checks.seconds("drain", given.get("drain", 25), may_be_zero=True)
        self.is_drain_chosen = "drain" in given
        self.max_jobs = checks.count("max_jobs", given.get("max_jobs", 1000))
        evict = checks.choice("evict", given.get("evict", "lru"), "lru", "oldest")
        self.terms = Terms(
            namespace=_namespace(given.get("namespace", "longrun")),
            clock=_clock(given.get("clock")),
            lease=checks.seconds("lease", given.get("lease", 30)),
            allowance=Allowance(
                answers=checks.count("max_finished", given.get("max_finished", 500)),
                size=checks.count("max_kept_bytes", given.get("max_kept_bytes", 1 << 30)),
                refresh_on_use=evict == "lru",
            ),
            patience=patience,
        )
        self.max_result_bytes = min(
            checks.count("max_result_bytes", given.get("max_result_bytes", 256 << 20)),
            self.terms.allowance.size,
        )
        hook = given.get("on_event")
        checks.optional_function("on_event", hook)
        if inspect.iscoroutinefunction(hook):
            raise ConfigError("on_event must be a plain function: have it put events on a queue")
        self.emit = None if hook is None else guarded(hook)


def _namespace(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w.:/-]{1,100}", value.strip()):
        raise ConfigError(
            f"namespace must be up to 100 letters, digits and _ . : / -, not {value!r}"
        )
    return value.strip()


def _clock(value: object) -> Clock:
    if value is None:
        return SYSTEM_CLOCK
    if not isinstance(value, Clock):
        raise ConfigError(f"clock must be None or a longrun.testing.VirtualClock(), not {value!r}")
    return value
