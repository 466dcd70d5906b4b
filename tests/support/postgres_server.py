"""A real PostgreSQL."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile

import psycopg

from tests.support.processes import Server, eventually, free_port, require_program


def _program(name):
    """Debian keeps the server's programs off the PATH."""
    return require_program(name, *sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))[::-1])


class PostgresServer(Server):
    """An empty cluster that trusts the user `postgres`. `options` go to the server as they are."""

    def __init__(self, *options, port=None):
        initdb, postgres, as_owner = _program("initdb"), _program("postgres"), []
        # Not one of pytest's folders, which no other user may enter.
        self._folder = tempfile.mkdtemp(prefix="longrun-postgres-")
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder, "postgres")
            as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups"]
        create = [initdb, "-D", self._folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run([*as_owner, *create], cwd=self._folder, check=True, capture_output=True)
        port = port or free_port()
        own = ["-D", self._folder, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        super().__init__([*as_owner, postgres, *own, *options], port, cwd=self._folder)
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"

    def admin(self, query, *values):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def restart(self):
        self.kill()
        self.start()

    def kill(self):
        """Its backends are in groups of their own, so it must end them itself."""
        self.process.send_signal(signal.SIGINT)
        self.process.wait(30)

    def start(self):
        super().start()
        eventually(self._takes_queries)
        return self

    def _takes_queries(self):
        try:
            return self.admin("SELECT 1")
        except psycopg.OperationalError:
            return False

    def __exit__(self, *error):
        super().__exit__(*error)
        shutil.rmtree(self._folder)
