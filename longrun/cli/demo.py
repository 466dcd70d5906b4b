"""`longrun demo`: a tour of the demo API, or the API itself."""

import signal
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from longrun.cli.terminal import printable
from longrun.cli.tour import Tour
from longrun.stores import MemoryStore

_TO_TRY = """\
The demo is at {url}, with its ledger in {ledger}
Credentials: smbk_acme_1 and smbk_acme_2 (one account), smbk_other_1 (another). Ctrl-C stops it.

# In a browser, open {url}/ for a slow form and a slow download.

# Your credits
curl {auth} {url}/api/v1/me

# A slow export: 202, with a Location to poll. Send it again later for the CSV, free of charge.
curl -i {auth} {url}/api/v1/leads/export -H 'Idempotency-Key: my-first-export' \
-H 'Prefer: wait=1' -H 'Content-Type: application/json' -d '{{"limit": 5, "seconds": 10}}'

# Your jobs. Add a job's id to the path, and -H 'Prefer: wait=60', to wait for its answer.
curl {auth} {url}/api/v1/jobs

# The dashboard, signed in by cookie
curl -i -b session=acme-session {url}/dashboard/integrations

# An export with a progress bar
longrun call POST {url}/api/v1/leads/export --token smbk_acme_1 --json '{{"seconds": 5}}'
"""


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Keep the API up, and print curl lines to try.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default="any free one", help="A loopback port.")
    ] = 0,
    store: Annotated[
        str | None, typer.Option(metavar="URL", show_default="temporary", help="The job store.")
    ] = None,
) -> None:
    """Start a lead-export API and show what longrun does for it.

    With --store, answers, keys and the ledger of charges outlive a restart. The ledger is then a
    file beside a SQLite store, or else in the temporary folder, and an emptied store starts anew.
    """
    from longrun.demo.app import create_app
    from longrun.demo.server import Server, storage

    # uvicorn ends by raising the signal again, which would leave the temporary folder behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0 if serve else 143))
    with storage(store) as (jobs, ledger):
        server = Server(create_app(jobs, ledger), port)

        def another_worker() -> AbstractContextManager[str]:
            return Server(create_app(jobs, ledger)).in_background()

        if serve:
            print(_to_try(server.url, ledger), flush=True)
            server.run_until_stopped()
        else:
            with server.in_background() as url:
                is_shared = not isinstance(jobs, MemoryStore)
                Tour(url).play(another_worker if is_shared else None)


def _to_try(url: str, ledger: Path) -> str:
    auth = "-H 'Authorization: Bearer smbk_acme_1'"
    return _TO_TRY.format(url=url, ledger=printable(str(ledger)), auth=auth)
