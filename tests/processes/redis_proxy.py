"""A loopback proxy that plays a bad network between workers and a real Redis."""

import contextlib
import socket
import threading

import hiredis


class RedisProxy:
    """Passes everything on, until a test says otherwise."""

    def __init__(self, redis_port):
        self._redis = ("127.0.0.1", redis_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.links = []
        # While one of these is clear, what travels that way is held up.
        self.commands_flow = threading.Event()
        self.replies_flow = threading.Event()
        self.loses_notifications = False
        self.doubles_commands = False
        self.doubled = 0
        self.rewrite = (b"", b"")  # In replies, the first becomes the second.
        self.heal()

    def refuse(self):
        """Cut every connection, and each new one."""
        self._refuses = True
        for link in self.links:
            link.cut()

    def heal(self):
        self._refuses = False
        self.loses_notifications = False
        self.commands_flow.set()
        self.replies_flow.set()

    def subscriptions(self):
        return [link for link in self.links if link.is_subscribed and not link.is_cut]

    def connect(self):
        return socket.create_connection(self._redis)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._refuses:
                    client.close()
                else:
                    self.links.append(_Link(self, client))

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self.refuse()
        self.heal()


class _Link:
    """One client's connection, and its own to Redis."""

    def __init__(self, proxy, client):
        self._proxy = proxy
        self._client = client
        self._server = proxy.connect()
        self.is_subscribed = False
        self.is_cut = False
        for end in (client, self._server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for pump in (self._pass_commands, self._pass_replies):
            threading.Thread(target=pump, daemon=True).start()

    def cut(self):
        self.is_cut = True
        _shut(self._client)
        _shut(self._server)

    def _pass_commands(self):
        with contextlib.suppress(OSError):
            for words in _messages(self._client):
                self._proxy.commands_flow.wait()
                self.is_subscribed |= words[0].upper().endswith(b"SUBSCRIBE")
                command = hiredis.pack_command(tuple(words))
                if self._proxy.doubles_commands and not self.is_subscribed:
                    self._send_and_lose_reply(command)
                self._server.sendall(command)
        # Not `cut`: what a client sent before it gave up must still land.
        with contextlib.suppress(OSError):
            self._server.shutdown(socket.SHUT_WR)

    def _send_and_lose_reply(self, command):
        with self._proxy.connect() as first_try:
            first_try.sendall(command)
            next(_messages(first_try))
        self._proxy.doubled += 1

    def _pass_replies(self):
        with contextlib.suppress(OSError):
            while data := self._server.recv(1 << 16):
                self._proxy.replies_flow.wait()
                if not (self.is_subscribed and self._proxy.loses_notifications):
                    with contextlib.suppress(OSError):
                        self._client.sendall(data.replace(*self._proxy.rewrite))
        self.cut()


def _messages(sock):
    reader = hiredis.Reader()
    while data := sock.recv(1 << 16):
        reader.feed(data)
        while (message := reader.gets()) is not False:
            yield message


def _shut(sock):
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)  # `close` alone wakes no thread that is reading.
    sock.close()
