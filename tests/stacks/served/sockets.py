"""Requests that an HTTP client library would not send."""

import http.client
import socket

from tests.http.harness import Response
from tests.stacks.apps.work import TOKEN


def begin(site, target, *headers, body=b"", method="POST"):
    """Send a request's head and `body` as they are, and return the open socket."""
    lines = [
        f"{method} {site.pair.mount}{target} HTTP/1.1",
        "Host: api.test",
        f"Authorization: Bearer {TOKEN}",
        *headers,
    ]
    connection = socket.create_connection(("127.0.0.1", site.server.port), timeout=60)
    connection.sendall("\r\n".join(lines).encode() + b"\r\n\r\n" + body)
    return connection


def answer_on(connection):
    with connection, http.client.HTTPResponse(connection) as response:
        response.begin()
        return Response(response.status, response.getheaders(), response.read())


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)
