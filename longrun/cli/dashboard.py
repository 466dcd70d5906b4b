"""`longrun dashboard`: a store's jobs in a browser."""

import secrets
from contextlib import closing, suppress
from typing import Annotated

import typer

from longrun import AsyncJobs, Jobs
from longrun.cli.store_options import (
    NamespaceOption,
    StoreOption,
    check_namespace,
    existing_store,
    public_name,
)


def dashboard(
    store: StoreOption = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default="any free one", help="A loopback port.")
    ] = 0,
    namespace: NamespaceOption = "longrun",
) -> None:
    """Show a store's jobs in a browser, to whoever has the link that this prints."""
    from longrun.dashboard import create_app
    from longrun.demo.server import Server

    found, secret = existing_store(store), secrets.token_urlsafe(24)
    with closing(Jobs(found, namespace=namespace)) as service:
        check_namespace(service, namespace)  # Which also finds a store that is away.
    name = f"{namespace} in {public_name(store or '')}"
    server = Server(create_app(AsyncJobs(found, namespace=namespace), secret, name), port)
    print(f"The dashboard is at {server.url}/{secret}/")
    print("Whoever has this link can see and end every job. Ctrl-C stops it.", flush=True)
    with suppress(KeyboardInterrupt):
        server.run_until_stopped()
