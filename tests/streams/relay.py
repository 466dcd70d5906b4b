"""A TCP relay that cuts each answer short, and sends each connection to the next worker."""

import contextlib
import itertools
import random
import select
import socket
import socketserver
import threading


@contextlib.contextmanager
def cutting_relay(ports, least=350, most=900):
    """Yields a server with a `url` and a count of `cuts`. Every other cut is inside a character."""
    chance, ports = random.Random(7), itertools.cycle(ports)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            left = chance.randint(least, most)
            with (
                socket.create_connection(("127.0.0.1", next(ports))) as worker,
                contextlib.suppress(ConnectionError),
            ):
                while True:
                    [source, *_] = select.select([self.request, worker], [], [])[0]
                    if not (piece := source.recv(65536)):
                        return
                    if source is not worker:
                        worker.sendall(piece)
                    elif len(piece) <= left:
                        left -= len(piece)
                        self.request.sendall(piece)
                    else:
                        relay.cuts += 1
                        if relay.cuts % 2:
                            left = piece.find("😀".encode(), left) + 2
                        self.request.sendall(piece[:left])
                        return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads, relay.cuts = True, 0
        relay.url = f"http://127.0.0.1:{relay.server_address[1]}"
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
