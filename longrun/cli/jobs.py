"""`longrun jobs`: look into a store, beside the service that uses it."""

import json
from contextlib import closing
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import quote

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from longrun import ConfigError, Job, JobNotFound, Jobs, Status
from longrun.cli.terminal import printable
from longrun.stores import MemoryStore, Store, open_store

_CANCEL_WAIT = 5
_UNWRAPPED = 1000  # A row stays one line, for grep and so that an id can be copied whole.


class Action(StrEnum):
    LIST = "list"
    SHOW = "show"
    CANCEL = "cancel"


def jobs(
    action: Annotated[Action, typer.Argument(case_sensitive=False)] = Action.LIST,
    job_id: Annotated[
        str | None, typer.Argument(help="The id or URL of the job to show or cancel.")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(envvar="LONGRUN_STORE", help="The store's URL, or a SQLite file."),
    ] = None,
    account: Annotated[str | None, typer.Option(help="Look at this account alone.")] = None,
    status: Annotated[
        Status | None, typer.Option(case_sensitive=False, help="List only such jobs.")
    ] = None,
    namespace: Annotated[str, typer.Option(help="The service's namespace.")] = "longrun",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """List, show or cancel the jobs in a store."""
    if (job_id is None) != (action is Action.LIST):
        raise ConfigError("write longrun jobs list, longrun jobs show ID or longrun jobs cancel ID")
    with closing(Jobs(_existing(store), namespace=namespace)) as service:
        accounts = [account] if account else service.accounts()
        if not accounts or account:
            _check_namespace(service, namespace)
        if job_id is None:
            found = [job for name in accounts for job in service.list(account=name)]
            found.sort(key=lambda job: job.started_at, reverse=True)
            _print_list([job for job in found if status in (None, job.status)], as_json)
            return
        job = _find(service, accounts, job_id.strip().rstrip("/").rpartition("/")[2])
        if action is Action.CANCEL:
            job = service.cancel(job.id, account=job.account, wait=_CANCEL_WAIT)
        _print_job(job, as_json)


def _existing(url: str | None) -> Store:
    if not url:
        raise ConfigError("name the store with --store URL, or in LONGRUN_STORE")
    is_path = ":/" not in url and "@" not in url
    store = open_store(f"sqlite:///{quote(url)}" if is_path else url, create=False)
    if isinstance(store, MemoryStore):
        raise ConfigError(
            "only its own process can see a memory store: name a SQLite, PostgreSQL or Redis one"
        )
    return store


def _check_namespace(service: Jobs, namespace: str) -> None:
    known = service.namespaces()
    if known and namespace.strip() not in known:
        names = printable(", ".join(known))
        raise ConfigError(f"the store has no jobs in the namespace {namespace!r}: it has {names}")


def _find(service: Jobs, accounts: list[str], job_id: str) -> Job:
    for account in accounts:
        try:
            return service.get(job_id, account=account)
        except JobNotFound:
            continue
    raise JobNotFound(f"There is no job {job_id!r}: check the id, --account and --namespace.")


def _fields(job: Job) -> dict[str, Any]:
    return {
        "jobId": job.id,
        "account": job.account,
        "kind": job.kind,
        "status": job.status,
        "phase": job.phase,
        "progress": job.progress,
        "startedAt": f"{datetime.fromtimestamp(job.started_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "elapsedMs": int(job.elapsed * 1000),
        "error": job.error,
    }


def _cells(job: Job) -> dict[str, object]:
    at = job.progress
    counts = [f"{it:,}" for it in (at.done, at.total) if it is not None] if at else []
    return {
        "job": job.id,
        "account": job.account,
        "kind": job.kind,
        "status": job.status,
        "progress": "/".join(counts),
        "started (UTC)": f"{datetime.fromtimestamp(job.started_at, UTC):%m-%d %H:%M:%S}",
        "ran for": f"{job.elapsed:.1f} s",
    }


def _print_list(found: list[Job], as_json: bool) -> None:
    if as_json:
        print(json.dumps([_fields(job) for job in found], indent=2))
    elif found:
        _print_table([list(_cells(job).values()) for job in found], list(_cells(found[0])))
    else:
        print("No jobs.")


def _print_job(job: Job, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_fields(job), indent=2))
        return
    label = job.progress and job.progress.label
    cells = _cells(job) | {"phase": job.phase, "label": label, "error": job.error}
    _print_table([[name, value] for name, value in cells.items() if value], [])


def _print_table(rows: list[list[object]], heads: list[str]) -> None:
    table = Table(*heads, box=None, pad_edge=False, show_header=bool(heads))
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=_UNWRAPPED).print(table)
