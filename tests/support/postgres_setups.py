"""What surrounds a PostgreSQL: databases, a standby, a pooler and a bad network."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.support.postgres_server import PostgresServer
from tests.support.processes import Server, eventually, free_port, require_program

HOSTILE = {
    "default_transaction_isolation": "serializable",
    "synchronous_commit": "off",
    "search_path": "elsewhere",
    "statement_timeout": "200ms",
    "lock_timeout": "1ms",
    "idle_session_timeout": "400ms",
    "idle_in_transaction_session_timeout": "1ms",
    "extra_float_digits": "-10",
    "client_min_messages": "error",
    "bytea_output": "escape",
    "standard_conforming_strings": "off",
}


def new_database(server, options="", **settings):
    """The URL of an empty database, whose sessions begin with these settings."""
    name = f"db_{os.urandom(4).hex()}"
    server.admin(f"CREATE DATABASE {name} {options}")
    for setting, value in settings.items():
        server.admin(f"ALTER DATABASE {name} SET {setting} = '{value}'")
    return f"{server.url.rpartition('/')[0]}/{name}"


def require_standby(server, names="*"):
    """From now on a durable commit waits for one."""
    server.admin(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
    server.admin("SELECT pg_reload_conf()")
    eventually(lambda: server.admin("SHOW synchronous_standby_names") == [(names,)])


def crash(server):
    """End it with no checkpoint, so that it loses what it has not written."""
    server.process.send_signal(signal.SIGQUIT)
    server.process.wait(30)


class Standby(PostgresServer):
    """A synchronous copy of `primary`."""

    def __init__(self, primary, port=None):
        super().__init__(port=port)
        self._primary = primary
        *as_owner, postgres = self.command[: self.command.index("-D")]
        for made in Path(self._folder).iterdir():
            shutil.rmtree(made) if made.is_dir() else made.unlink()
        program = Path(postgres).resolve().with_name("pg_basebackup")
        copy = [program, "-d", primary.url, "-D", self._folder, "-RN", "-c", "fast"]
        subprocess.run([*as_owner, *copy], cwd=self._folder, check=True)

    def start(self):
        super().start()
        require_standby(self._primary)
        query = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
        eventually(lambda: self._primary.admin(query))
        return self


class PgBouncer(Server):
    """In transaction mode, with three connections to each of the server's databases."""

    def __init__(self, server):
        program, port = require_program("pgbouncer"), free_port()
        self._folder = tempfile.TemporaryDirectory(prefix="longrun-pgbouncer-")
        folder = Path(self._folder.name)
        folder.chmod(0o755)
        (folder / "users").write_text('"postgres" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\n"
        )
        as_owner = ["-u", "postgres"] if os.geteuid() == 0 else []  # It refuses to run as root.
        super().__init__([program, *as_owner, "pgbouncer.ini"], port, cwd=folder)
        self._server_port = server.port

    def instead_of(self, url):
        return url.replace(f":{self._server_port}/", f":{self.port}/")

    def __exit__(self, *error):
        super().__exit__(*error)
        self._folder.cleanup()


class PostgresProxy:
    """Passes everything on, until a test says otherwise."""

    def __init__(self, server):
        self._server = ("127.0.0.1", server.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = server.url.replace(f":{server.port}/", f":{self.port}/")
        # While one of these is clear, what travels that way is held up.
        self.queries_flow = threading.Event()
        self.replies_flow = threading.Event()
        self.cut_at_reply_to = []  # Each cuts one connection, once the server has done that step.
        self._sockets = [self._listener]
        self.heal()

    def heal(self):
        self.queries_flow.set()
        self.replies_flow.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server, is_doomed = socket.create_connection(self._server), threading.Event()
                self._sockets += [client, server]
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                for pump in (self._pass_queries, self._pass_replies):
                    ends = (client, server, is_doomed)
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    def _pass_queries(self, client, server, is_doomed):
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 16):
                self.queries_flow.wait()
                if self.cut_at_reply_to and f'["{self.cut_at_reply_to[0]}"'.encode() in data:
                    del self.cut_at_reply_to[0]
                    is_doomed.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)  # What a client sent before it gave up still lands.

    def _pass_replies(self, client, server, is_doomed):
        with contextlib.suppress(OSError):
            while (data := server.recv(1 << 16)) and not is_doomed.is_set():
                self.replies_flow.wait()
                client.sendall(data)
        for end in (client, server):
            _shut(end)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.heal()
        for each in self._sockets:
            _shut(each)
            each.close()


def _shut(sock):
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)  # `close` alone wakes no thread that is reading.
