"""A PostgreSQL with its default durability."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import psycopg

from benchmarks.harness.processes import find_program


def find_pg_ctl() -> str:
    """Debian keeps it off the PATH."""
    return find_program("pg_ctl", *sorted(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"))[::-1])


def empty_databases(stack: ExitStack) -> Iterator[str]:
    """Their URLs. The server lasts as long as `stack`."""
    # On a disk, and where the server's own user may enter.
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    if user:
        shutil.chown(folder, user)

    def control(*words: str) -> None:
        command = [find_pg_ctl(), "-D", folder, *words]
        subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    control("init", "-o", "-U postgres -A trust -E UTF8 --no-sync")
    control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
    stack.callback(control, "stop", "-m", "immediate")
    server = f"postgresql://postgres@127.0.0.1:{port}"
    for number in itertools.count():
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE side_{number}")
        yield f"{server}/side_{number}"
