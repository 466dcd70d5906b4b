"""What goes to a stack and what comes back."""

import http.client
import json
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Sent:
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes = b""

    # Only the in-process stacks can honour these.
    peer: str = "127.0.0.1"
    mount: str = ""
    pieces: Iterable[bytes] | None = None  # In place of `body`. An `EOFError` hangs up.
    native: dict | None = None  # Goes into the scope or the environ.


@dataclass
class Response:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    def all(self, name):
        return [value for own, value in self.headers if own.lower() == name.lower()]

    def header(self, name):
        """The value of a header that must not repeat, or `None`."""
        values = self.all(name)
        assert len(values) <= 1, f"{name} came {len(values)} times"
        return values[0] if values else None

    def json(self):
        return json.loads(self.body)

    @property
    def job_id(self):
        return self.header("X-Job-Id")

    @property
    def job_status(self):
        return self.header("X-Job-Status")

    @property
    def replayed(self):
        return self.header("Idempotent-Replayed") == "true"

    @property
    def error(self):
        """The status and code of one of longrun's errors, whose common form this checks."""
        assert self.header("Cache-Control") == "no-store", self
        assert self.header("Content-Type") == "application/json"
        fields, retry_after = self.json(), self.header("Retry-After")
        assert fields.keys() <= {"error", "message", "jobId", "retryAfter"}, self
        assert fields["message"].endswith(".")
        assert fields.get("jobId") == self.job_id
        assert fields.get("retryAfter") == (retry_after and int(retry_after))
        assert (retry_after is not None) == (self.status in (429, 503))
        return self.status, fields["error"]


def over_http(port):
    """What a stack yields once its server listens on loopback."""

    def send(sent):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.putrequest(
                sent.method, sent.target, skip_host=True, skip_accept_encoding=True
            )
            for name, value in sent.headers:
                connection.putheader(name, value)
            connection.endheaders(sent.body)
            response = connection.getresponse()
            return Response(response.status, response.getheaders(), response.read())
        finally:
            connection.close()

    return send
