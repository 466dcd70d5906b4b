"""A test's way to call a served app."""

import json as json_module
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod

import pytest

from tests.http.harness.messages import Sent

ALICE, ALICE_2, BOB = "alice-secret-1", "alice-secret-2", "bob-secret-1"
TOKENS = {ALICE: "alice", ALICE_2: "alice", BOB: "bob"}
KEY = "key-0001"

# For behaviour that no store takes part in.
on_memory = pytest.mark.parametrize("store_url", ["memory://"], ids=["memory"])


class Api:
    def __init__(self, longrun, send):
        self.longrun = longrun
        self._send = send
        self._threads = ThreadPoolExecutor(64)

    def request(
        self,
        method,
        target="/exports",
        *,
        token=ALICE,
        key=None,
        prefer=None,
        json=None,
        body=b"",
        headers=(),
        **connection,
    ):
        """Send a request. `headers` is a mapping or pairs; `connection` is the rest of `Sent`."""
        given = list(headers.items() if isinstance(headers, dict) else headers)
        if json is not None:
            body = json_module.dumps(json).encode()
        has_length = method not in ("GET", "HEAD") and "pieces" not in connection
        usual = {
            "Host": "api.test",
            "Authorization": token and f"Bearer {token}",
            "Idempotency-Key": key,
            "Prefer": prefer,
            "Content-Type": None if json is None else "application/json",
            "Content-Length": str(len(body)) if has_length else None,
        }
        for name, _ in given:
            usual.pop(name, None)
        pairs = [(name, value) for name, value in usual.items() if value is not None]
        return self._send(Sent(method, target, pairs + given, body, **connection))

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")

    def start(self, target="/exports", **options):
        """Start a job without waiting for it, and return its id."""
        accepted = self.post(target, prefer="respond-async", **options)
        assert (accepted.status, accepted.job_status) == (202, "running"), accepted
        return accepted.job_id

    def poll(self, job_id, **options):
        return self.get(f"/jobs/{job_id}", **options)

    def outcome(self, job_id, **options):
        """Poll for a job's end."""
        return self.poll(job_id, prefer="wait=60", **options)

    def cancel(self, job_id, **options):
        return self.request("DELETE", f"/jobs/{job_id}", **options)

    def listed(self, **options):
        return [job["jobId"] for job in self.get("/jobs", **options).json()["jobs"]]

    def later(self, call, *args, **options):
        """A future for a call that will be held."""
        return self._threads.submit(call, *args, **options)

    def close(self):
        self._threads.shutdown(wait=False)
