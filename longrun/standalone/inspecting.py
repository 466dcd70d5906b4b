"""Checks what an operator asks of `Jobs` and `AsyncJobs`."""

from collections.abc import Awaitable, Callable
from typing import TypedDict

from longrun.core import checks
from longrun.core.caller import identifier
from longrun.core.checks import Duration
from longrun.core.claim import parse_job_id
from longrun.core.errors import ConfigError, JobNotFound
from longrun.core.idempotency import parse_key
from longrun.core.job_state import STATUS_OF, State, Status
from longrun.core.query import Query
from longrun.engine.engine import Engine
from longrun.engine.inspecting.records import JobRecord, JobSummary
from longrun.runtime.base import Runtime


class Filters(TypedDict, total=False):
    """What `search` takes. `None` leaves one out."""

    account: str | int | None
    kind: str | None
    status: Status | str | None
    key: str | None
    newer_than: Duration | None
    older_than: Duration | None


async def search(
    engine: Engine, runtime: Runtime, filters: Filters, limit: int | None
) -> list[JobSummary]:
    if unknown := filters.keys() - Filters.__optional_keys__:
        names = ", ".join(Filters.__annotations__)
        raise ConfigError(f"search has no filter {min(unknown)!r}: it takes {names} and limit")
    now, key, kind = engine.clock.now(), filters.get("key"), filters.get("kind")
    newer, older = filters.get("newer_than"), filters.get("older_than")
    query = Query(
        key="" if key is None else parse_key(checks.name("key", key)),
        account=_account(filters.get("account")),
        kind="" if kind is None else checks.name("kind", kind),
        states=_states(filters.get("status")),
        since=0.0 if newer is None else max(0.0, now - checks.seconds("newer_than", newer)),
        before=Query().before if older is None else (now - checks.seconds("older_than", older), ""),
    )
    most = checks.LARGEST_COUNT if limit is None else checks.count("limit", limit)
    return await engine.inspector.search(runtime, query, most)


async def on_one_job(
    act: Callable[[Runtime, Query], Awaitable[JobRecord | None]],
    runtime: Runtime,
    job_id: str,
    account: object,
) -> JobRecord:
    if not isinstance(job_id, str):
        raise ConfigError(f"job_id must be text, such as job.id, not a {type(job_id).__name__}")
    wanted = parse_job_id(job_id)
    if wanted and (record := await act(runtime, Query(wanted, account=_account(account)))):
        return record
    raise JobNotFound(f"There is no job {job_id[:64]!r}: check the id, account and namespace.")


def _account(account: object) -> str:
    return "" if account is None else identifier("account", account)


def _states(status: object) -> tuple[State, ...]:
    """Those that have this status, or the one outcome of this name."""
    if status is None:
        return tuple(STATUS_OF)
    name = "_".join(str(status).lower().replace("-", " ").split()).replace("canceled", "cancelled")
    if found := tuple(state for state, own in STATUS_OF.items() if name in (state, own)):
        return found
    raise ConfigError(f"status must be one of {', '.join(STATUS_OF)}, not {status!r}")
