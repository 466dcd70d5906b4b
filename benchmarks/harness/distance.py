"""Puts a store 1 ms away, behind a proxy on loopback that counts round trips."""

import multiprocessing
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from benchmarks.harness.processes import spawned
from benchmarks.harness.stores import Store

_ROUND_TRIP = 0.001


class Network:
    def __init__(self) -> None:
        self._trips = multiprocessing.get_context("spawn").Value("q")

    @property
    def trips(self) -> int:
        """How often a client has spoken first, or after a reply."""
        return int(self._trips.value)

    @contextmanager
    def to(self, store: Store) -> Iterator[Store]:
        """The proxy has a process of its own, so its CPU time is no side's."""
        port = urlsplit(store.plain_url).port
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            spawned(_serve, listener, port, self._trips),
        ):
            own = listener.getsockname()
            with socket.create_connection(own) as probe:  # It ends once the proxy has passed it on.
                probe.shutdown(socket.SHUT_WR)
                probe.recv(1)
            yield store._replace(plain_url=store.plain_url.replace(f":{port}", f":{own[1]}"))


def _serve(listener: socket.socket, port: int, trips: Any) -> None:
    while True:
        client, _ = listener.accept()
        server, is_answered = socket.create_connection(("127.0.0.1", port)), threading.Event()
        is_answered.set()
        for source, target, count in ((client, server, trips), (server, client, None)):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=_pass_on, args=(source, target, is_answered, count)).start()


def _pass_on(
    source: socket.socket, target: socket.socket, is_answered: threading.Event, trips: Any
) -> None:
    """The way to the server, which has `trips`, takes the whole delay."""
    with suppress(OSError):
        while data := source.recv(1 << 20):
            if trips is None:
                is_answered.set()
            elif is_answered.is_set():
                is_answered.clear()
                with trips.get_lock():
                    trips.value += 1
                time.sleep(_ROUND_TRIP)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
