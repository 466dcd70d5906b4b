"""How the commands that look into a store are told which."""

import re
from typing import Annotated
from urllib.parse import quote, urlsplit

import typer

from longrun import ConfigError, Jobs
from longrun.cli.terminal import printable
from longrun.stores import MemoryStore, Store, open_store

StoreOption = Annotated[
    str | None, typer.Option(envvar="LONGRUN_STORE", help="The store's URL, or a SQLite file.")
]
NamespaceOption = Annotated[str, typer.Option(help="The service's namespace.")]


def existing_store(url: str | None) -> Store:
    if not url:
        raise ConfigError("name the store with --store URL, or in LONGRUN_STORE")
    is_path = not re.search(r":/|@|:[0-9]+(/|$)", url)  # Not a URL, nor one without its scheme.
    store = open_store(f"sqlite:///{quote(url)}" if is_path else url, create=False)
    if isinstance(store, MemoryStore):
        raise ConfigError(
            "only its own process can see a memory store: name a SQLite, PostgreSQL or Redis one"
        )
    return store


def public_name(url: str) -> str:
    """Enough of a store's URL to tell it from another, and no password."""
    parts = urlsplit(url)
    if url.count("@") > parts.netloc.count("@"):  # A password may reach past the host's place.
        return parts.scheme
    start = f"{parts.scheme}://" if parts.scheme else ""
    return start + parts.netloc.rpartition("@")[2] + parts.path


def check_namespace(service: Jobs, namespace: str) -> bool:
    """Say whether it lists any job. Only if not is the slow look at all the others worth it."""
    if service.search(limit=1):
        return True
    known = service.namespaces()
    if known and namespace.strip() not in known:
        names = printable(", ".join(known))
        raise ConfigError(f"the store has no jobs in the namespace {namespace!r}: it has {names}")
    return False
