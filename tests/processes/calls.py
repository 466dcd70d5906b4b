"""HTTP calls, each on a new connection. Sending and reading are apart, so many can be open."""

import json
from http.client import HTTPConnection, HTTPMessage
from typing import NamedTuple
from urllib.parse import urlencode


class Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def job_id(self):
        return self.headers["X-Job-Id"]

    @property
    def outcome(self):
        """The status code, with the error's code if there is one."""
        return self.status if self.status < 400 else (self.status, self.json["error"])


INTERRUPTED = (500, "job_interrupted")
UNAVAILABLE = (503, "store_unavailable")
ACCOUNT_FULL = (429, "job_capacity_busy")
POOL_FULL = (429, "pool_busy")


class Call:
    """A request that has been sent."""

    def __init__(self, port, method, target, headers, body=None):
        self._connection = HTTPConnection("127.0.0.1", port, timeout=60)
        # The host is part of a request's identity, and a load balancer shows all workers one.
        self._connection.request(method, target, body, {"Host": "service.test", **headers})

    def begun(self):
        """The response, with its body unread."""
        return self._connection.getresponse()

    def hang_up(self):
        self._connection.close()

    def reply(self, timeout=60):
        self._connection.sock.settimeout(timeout)
        try:
            response = self.begun()
            return Reply(response.status, response.headers, response.read())
        finally:
            self._connection.close()


class Calls:
    """The service's API, for anything with a `port`."""

    def send(self, method, target, *, token="ann", wait=None, headers=(), body=None):
        headers = {"Authorization": f"Bearer {token}", **dict(headers)}
        if wait is not None:
            headers["Prefer"] = f"wait={wait}"
        return Call(self.port, method, target, headers, body)

    def get(self, target, **options):
        return self.send("GET", target, **options).reply()

    def submit(
        self,
        name,
        *,
        path="/work",
        token="ann",
        wait=None,
        keyed=True,
        headers=(),
        body=None,
        **query,
    ):
        """Ask for a task, with a key made of its name."""
        target = f"{path}?{urlencode({'name': name, **query})}"
        headers = dict(headers) | ({"Idempotency-Key": f"key-for-{name}"} if keyed else {})
        return self.send("POST", target, token=token, wait=wait, headers=headers, body=body)

    def run(self, name, **options):
        return self.submit(name, **options).reply()

    def run_held(self, name, **options):
        """Ask for a task that lasts until the gate of its own name opens."""
        return self.run(name, **{"gate": name, "wait": 0, **options})

    def begin(self, name, **options):
        """Start a held task, and return its job's id."""
        reply = self.run_held(name, **options)
        assert reply.status == 202, reply
        return reply.job_id

    def poll(self, job_id, **options):
        return self.get(f"/jobs/{job_id}", **options)
