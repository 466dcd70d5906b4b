"""What `longrun demo` shows. Every figure comes from a real answer over HTTP."""

import sys
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import httpx2
from httpx2 import Response
from rich.console import Console
from rich.text import Text

from longrun.cli.progress_bar import ProgressBar
from longrun.client import Client

_EXPORT = "/leads/export"
_SLOW_EXPORT = {"limit": 400, "seconds": 4}
_MOST_TRIES = 8


class Tour:
    def __init__(self, url: str) -> None:
        self._api = f"{url}/api/v1"
        self._key = str(uuid.uuid4())
        self._console = Console(highlight=False, markup=False, soft_wrap=True)
        # Plain httpx2, since longrun's client would hide the 202s and the 429s.
        self._http = httpx2.Client(base_url=self._api, timeout=30, trust_env=False)

    def play(self, another_worker: Callable[[], AbstractContextManager[str]] | None) -> None:
        """`another_worker` runs one on the same store, where that can be shared."""
        self._console.print(f"A lead-export API, wrapped in longrun, is up at {self._api}")
        with self._http:
            self._quick_answer()
            self._repeat(self._slow_export())
            self._reused_key()
            self._full_cap()
            self._rate_limit()
            if another_worker is not None:
                self._deploy(another_worker())
        self._console.print("\nTo try it yourself: longrun demo --serve")

    def _quick_answer(self) -> None:
        self._title("1. A quick request gets the handler's own answer")
        self._show(self._post(_EXPORT, {"limit": 3}))

    def _slow_export(self) -> Response:
        self._title("2. A slow export becomes a job: 202, progress, then the CSV")
        before = self._credits()
        accepted = self._post(_EXPORT, _SLOW_EXPORT, key=self._key, prefer="wait=1")
        self._show(accepted)
        if accepted.status_code != 202:
            return accepted
        done = self._follow(accepted)
        self._note(f"credits: {before} -> {self._credits()}")
        return done

    def _repeat(self, first: Response) -> None:
        self._title("3. A repeat with the same key gets the stored answer and charges nothing")
        before = self._credits()
        again = self._post(_EXPORT, _SLOW_EXPORT, key=self._key)
        self._show(again)
        self._note(f"Idempotent-Replayed: {again.headers.get('idempotent-replayed')}")
        self._note("the same bytes" if again.content == first.content else "different bytes")
        self._note(f"credits: {before} -> {self._credits()}")

    def _reused_key(self) -> None:
        self._title("4. The key, reused for a different request, is refused")
        self._show(self._post(_EXPORT, {"limit": 7}, key=self._key))

    def _full_cap(self) -> None:
        self._title("5. An account runs three exports at once; then its cap is full")
        body = {"limit": 10, "seconds": 3}
        self._until_refused(_EXPORT, body, prefer="respond-async", token="smbk_acme_2")

    def _rate_limit(self) -> None:
        self._title("6. A credential gets five suggestions a minute; then the rate limit")
        self._until_refused("/ai/suggest-categories", {})

    def _deploy(self, old_worker: AbstractContextManager[str]) -> None:
        self._title("7. A worker is stopped mid-export; another finishes it, charged once")
        token = "smbk_other_1"
        before = self._credits(token)
        with old_worker as url:
            body = {"limit": 300, "seconds": 3}
            accepted = self._post(f"{url}/api/v1{_EXPORT}", body, prefer="wait=1", token=token)
            self._show(accepted)
        self._note(f"its worker, at {url}, has stopped")
        if accepted.status_code == 202:
            self._follow(accepted, token)
        self._note(f"credits: {before} -> {self._credits(token)}")

    def _follow(self, accepted: Response, token: str = "smbk_acme_1") -> Response:
        with Client(self._api, token, trust_env=False) as client, ProgressBar(sys.stdout) as bar:
            job = f"{self._api}/jobs/{accepted.json()['jobId']}"
            done = client.resume(job, on_progress=bar.show)
            bar.complete()
        self._show(done)
        return done

    def _until_refused(self, path: str, body: dict[str, int], **options: str) -> None:
        for _ in range(_MOST_TRIES):
            response = self._post(path, body, key=str(uuid.uuid4()), **options)
            self._show(response)
            if response.is_error:
                break

    def _post(
        self, path: str, body: Any, key: str = "", prefer: str = "", token: str = "smbk_acme_1"
    ) -> Response:
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key, "Prefer": prefer}
        return self._http.post(path, json=body, headers={k: v for k, v in headers.items() if v})

    def _credits(self, token: str = "smbk_acme_1") -> int:
        answer = self._http.get("/me", headers={"Authorization": f"Bearer {token}"})
        return int(answer.json()["credits"])

    def _title(self, title: str) -> None:
        self._console.print(f"\n{title}", style="bold")

    def _note(self, note: str) -> None:
        self._console.print(f"      {note}")

    def _show(self, response: Response) -> None:
        status, path = response.status_code, response.url.path.removeprefix("/api/v1")
        colour = "red" if response.is_error else "yellow" if status == 202 else "green"
        request = f" {response.request.method} {path}  "
        self._console.print(Text.assemble("  ", (str(status), colour), request, _gist(response)))


def _gist(response: Response) -> str:
    headers = response.headers
    if headers["content-type"].startswith("text/csv"):
        return f"a CSV of {len(response.text.splitlines()) - 1:,} leads"
    body = response.json()
    if response.is_error:
        return f"{body['error']}" + (
            f", Retry-After: {it}" if (it := body.get("retryAfter")) else ""
        )
    if response.status_code == 202:
        return f"{body['status']} as job {body['jobId']}"
    return f"X-RateLimit-Remaining: {headers['x-ratelimit-remaining']}"
