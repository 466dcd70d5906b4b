"""`longrun jobs`: look into a store, beside the service that uses it."""

import json
import re
from contextlib import closing
from enum import StrEnum
from typing import Annotated

import typer

from longrun import ConfigError, JobNotFound, JobRecord, Jobs, Status
from longrun.cli.job_tables import print_list, print_record
from longrun.cli.store_options import NamespaceOption, StoreOption, check_namespace, existing_store
from longrun.cli.terminal import complain

_CANCEL_WAIT = 5
_AGE = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*(s|m|h|d|)\s*").fullmatch
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Action(StrEnum):
    LIST = "list"
    SHOW = "show"
    CANCEL = "cancel"
    ABANDON = "abandon"


def jobs(
    action: Annotated[Action, typer.Argument(case_sensitive=False)] = Action.LIST,
    job_id: Annotated[str | None, typer.Argument(help="The job's id or URL.")] = None,
    store: StoreOption = None,
    account: Annotated[str | None, typer.Option(help="Look at this account alone.")] = None,
    kind: Annotated[str | None, typer.Option(help="List only this kind.")] = None,
    status: Annotated[
        Status | None, typer.Option(case_sensitive=False, help="List only such jobs.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="Find jobs by their idempotency key.")] = None,
    newer_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Started within, as 90s, 15m, 2h or 1d.")
    ] = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Started before.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most to list, or 0 for all.")] = 1000,
    namespace: NamespaceOption = "longrun",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """List the jobs in a store, or show, cancel or abandon one."""
    if (job_id is None) != (action is Action.LIST):
        raise ConfigError(
            "write longrun jobs list, or longrun jobs show ID, cancel ID or abandon ID"
        )
    if job_id is not None and (kind or key or newer_than or older_than):
        raise ConfigError("--kind, --key, --newer-than and --older-than are for the list alone")
    newer, older = _seconds("--newer-than", newer_than), _seconds("--older-than", older_than)
    with closing(Jobs(existing_store(store), namespace=namespace)) as service:
        if job_id is None:
            found = service.search(
                account=account or None, kind=kind, status=status, key=key, newer_than=newer,
                older_than=older, limit=limit + 1 if limit else None,
            )  # fmt: skip
            if not found:
                check_namespace(service, namespace)
            if 0 < limit < len(found):
                del found[limit:]
                complain(f"these are the newest {limit}: raise --limit, or make it 0 for all")
            if as_json:
                print(json.dumps([job.as_dict() for job in found], indent=2))
            else:
                print_list(found)
            return
        try:
            job = _act(service, action, job_id.strip().rstrip("/").rpartition("/")[2], account)
        except JobNotFound:
            check_namespace(service, namespace)
            raise
    if as_json:
        print(json.dumps(job.as_dict(), indent=2))
    else:
        print_record(job)


def _act(service: Jobs, action: Action, job_id: str, account: str | None) -> JobRecord:
    if action is Action.ABANDON:
        job = service.abandon(job_id, account=account or None)
        if not job.abandoned:
            complain("the job had already ended, and is left as it was")
        return job
    job = service.inspect(job_id, account=account or None)
    if action is Action.CANCEL:
        service.cancel(job.id, account=job.account, wait=_CANCEL_WAIT)
        job = service.inspect(job.id, account=job.account)
    return job


def _seconds(option: str, age: str | None) -> float | None:
    if age is None:
        return None
    if (match := _AGE(age.lower())) is None or not float(match[1]):
        raise ConfigError(f"{option} takes an age such as 90s, 15m, 2h or 1d, not {age!r}")
    return float(match[1]) * _SECONDS[match[2]]
