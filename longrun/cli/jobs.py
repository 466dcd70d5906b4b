"""`longrun jobs`: look into a store, beside the service that uses it."""

import json
from contextlib import closing
from enum import StrEnum
from typing import Annotated

import typer

from longrun import ConfigError, JobNotCancellable, JobNotFound, JobRecord, Jobs, Status
from longrun.cli.job_input import seconds_of, whole_id
from longrun.cli.job_tables import list_as_text, record_as_text
from longrun.cli.store_options import (
    NamespaceOption,
    StoreOption,
    check_namespace,
    existing_store,
    public_name,
)
from longrun.cli.terminal import complain

_CANCEL_WAIT = 5


class Action(StrEnum):
    LIST = "list"
    SHOW = "show"
    CANCEL = "cancel"
    ABANDON = "abandon"


def jobs(
    action: Annotated[Action, typer.Argument(case_sensitive=False)] = Action.LIST,
    job_id: Annotated[
        str | None, typer.Argument(help="The job's id, its start, or its URL.")
    ] = None,
    store: StoreOption = None,
    account: Annotated[str | None, typer.Option(help="Look at this account alone.")] = None,
    kind: Annotated[str | None, typer.Option(help="List only this kind.")] = None,
    status: Annotated[
        str | None, typer.Option(help="A status, as running or failed, or an outcome, as crashed.")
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
    if job_id is not None and (kind or status or key or newer_than or older_than):
        raise ConfigError("of the filters, all but --account are for the list alone")
    account = account or None
    newer, older = seconds_of("--newer-than", newer_than), seconds_of("--older-than", older_than)
    with closing(Jobs(existing_store(store), namespace=namespace)) as service:
        if job_id is not None:
            try:
                job = _act(service, action, whole_id(service, job_id, account), account)
            except JobNotFound:
                check_namespace(service, namespace)
                raise
            print(json.dumps(job.as_dict(), indent=2) if as_json else record_as_text(job))
            return
        found = service.search(
            account=account, kind=kind, status=status, key=key, newer_than=newer,
            older_than=older, limit=limit + 1 if limit else None,
        )  # fmt: skip
        has_any = bool(found) or check_namespace(service, namespace)
    shown = found[: limit or None]
    text = json.dumps([it.as_dict() for it in shown], indent=2) if as_json else list_as_text(shown)
    print(text, flush=True)  # Ahead of the remarks, which would otherwise scroll away.
    if len(shown) < len(found):
        complain(f"these are the newest {limit}: raise --limit, or make it 0 for all")
    elif not has_any and not as_json:
        complain(f"{public_name(store or '')} lists no job at all: is it the app's store?")
    elif not found and (account or kind or key) and not as_json:
        complain("an account, kind or key must match exactly, in letter case too")


def _act(service: Jobs, action: Action, job_id: str, account: str | None) -> JobRecord:
    job = service.inspect(job_id, account=account)
    if action is Action.SHOW:
        return job
    instead = f"to end it anyway, write longrun jobs abandon {job.id}"
    if job.status is not Status.RUNNING:
        complain("the job had already ended")
    elif action is Action.CANCEL:
        if not job.cancellable:
            raise JobNotCancellable(f"the kind {job.kind!r} is not cancellable: {instead}")
        if service.cancel(job.id, account=job.account, wait=_CANCEL_WAIT).status is Status.RUNNING:
            complain(f"the job was asked to stop, but still runs: {instead}")
    # Abandoning it again frees any slot that a first try left.
    finish = service.abandon if action is Action.ABANDON else service.inspect
    return finish(job.id, account=job.account)
