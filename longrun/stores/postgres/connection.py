"""One libpq connection that never blocks, once it is open."""

import os
import select
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import real_monotonic
from longrun.stores.postgres.errors import ServerError, explain
from longrun.stores.postgres.schema import migrate

_OLDEST_SERVER = 14
_SECONDS_TO_CONNECT = "3"  # For each host.
_SECONDS_TO_SET_UP = 15.0
_SECONDS_TO_CANCEL = 3.0

_RUN = b"CALL longrun.run($1, $2, $3, $4, $5, $6)"
_FORMATS = [0, 0, 0, 0, 0, 1]  # Only the data is binary.
# The timeout only clears away what an abandoned trip has left waiting on the server.
_OWN_SESSION = "SET statement_timeout = '30s'; SET idle_session_timeout = 0"
_FATAL = pq.ExecStatus.FATAL_ERROR.value


class Connection:
    """It is not thread-safe. Its methods raise `psycopg.Error` or `ServerError`."""

    def __init__(self, parameters: dict[str, str], may_create: bool) -> None:
        """Connect, and bring the schema up to date. This blocks, and raises `StoreUnavailable`."""
        self.role = parameters.get("user", "NAME")
        self._password = parameters.get("password", "")
        self.waiting: set[object] = set()  # Those that need its socket to stay open.
        self.is_sending = False
        self._result: PGresult | None = None
        self._errors: list[ServerError] = []
        defaults = {"fallback_application_name": "longrun"}
        if "PGCONNECT_TIMEOUT" not in os.environ:
            defaults["connect_timeout"] = _SECONDS_TO_CONNECT
        wanted = defaults | parameters | {"target_session_attrs": "read-write"}
        try:
            self._owner = psycopg.connect(psycopg.conninfo.make_conninfo(**wanted))
            self._pg = self._owner.pgconn
            with ExitStack() as on_failure:
                on_failure.callback(self._owner.close)
                # To wait on and to shut down, since libpq closes its own descriptor when it likes.
                twin = socket.fromfd(self._pg.socket, socket.AF_INET, socket.SOCK_STREAM)
                self._socket = on_failure.enter_context(twin)
                self._set_up(may_create)
                on_failure.pop_all()
        except (psycopg.Error, OSError, ServerError, StoreMisconfigured, UnicodeError) as error:
            raise self.explain(error, was_sent=False) from None

    def explain(self, error: Exception, *, was_sent: bool) -> StoreUnavailable:
        return explain(error, self.role, self._password, was_sent=was_sent)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._owner.close()
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def cancel(self) -> None:
        """Ask the server to give up what was sent. This blocks, and may achieve nothing."""
        if psycopg.capabilities.has_cancel_safe():  # Before 17, libpq could block for ever.
            with suppress(psycopg.Error):
                self._owner.cancel_safe(timeout=_SECONDS_TO_CANCEL)

    def send(self, arguments: Sequence[bytes | None]) -> None:
        if self.is_pooled:
            self._pg.send_query_params(_RUN, arguments, None, _FORMATS, 1)
        else:
            self._pg.send_query_prepared(b"run", arguments, _FORMATS, 1)
        self.is_sending = bool(self._pg.flush())

    def advance(self) -> PGresult | None:
        """Do what can be done without waiting. Gives the last result once all have come."""
        pg = self._pg
        if self.is_sending:
            self.is_sending = bool(pg.flush())
        pg.consume_input()
        while not pg.is_busy():
            if (result := pg.get_result()) is None:
                result, self._result = self._result, None
                if self._errors:
                    error = self._errors[0]
                    self._errors.clear()
                    raise error
                return result
            if result.status == _FATAL:
                error = self._error_in(result)
                if error.needs_new_connection:
                    raise error
                self._errors.append(error)  # For when the connection is ready for more.
            self._result = result
        return None

    def is_stirring(self) -> bool:
        """Whether `advance` would move any bytes."""
        mine = [self]
        if not hasattr(select, "poll"):  # `select` fails on descriptors above 1023.
            return any(select.select(mine, mine if self.is_sending else [], [], 0))
        poller = select.poll()
        poller.register(self, select.POLLOUT if self.is_sending else select.POLLIN)
        return bool(poller.poll(0))

    def wait(self, timeout: float) -> PGresult:
        """Block until what was sent is answered."""
        deadline = real_monotonic() + timeout
        while (result := self.advance()) is None:
            if (left := deadline - real_monotonic()) <= 0:
                raise psycopg.OperationalError(f"it did not answer in {timeout:g} s")
            run_blocking(THREADS.ready(self, left, to_write=self.is_sending))
        return result

    def execute(self, statements: str) -> bytes | None:
        self._pg.send_query(statements.encode())
        self.is_sending = True
        result = self.wait(_SECONDS_TO_SET_UP)
        return result.get_value(0, 0) if result.ntuples else None

    def notifications(self) -> list[str]:
        self._pg.consume_input()
        return [bytes(it.extra).decode(errors="replace") for it in iter(self._pg.notifies, None)]

    def _error_in(self, result: PGresult) -> ServerError:
        code = result.error_field(pq.DiagnosticField.SQLSTATE) or b""
        words = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or self._pg.error_message
        is_fatal = result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) != b"ERROR"
        return ServerError(code.decode(), words.decode(errors="replace"), is_fatal=is_fatal)

    def _set_up(self, may_create: bool) -> None:
        pg, errors = self._pg, self._errors
        self.role = pg.user.decode(errors="replace")
        if (version := pg.server_version // 10000) < _OLDEST_SERVER:
            raise StoreMisconfigured(
                f"the store needs PostgreSQL {_OLDEST_SERVER} or later, and this is {version}"
            )

        def on_notice(notice: PGresult) -> None:
            # A commit whose wait for a standby is cancelled succeeds, with a mere warning.
            if notice.error_field(pq.DiagnosticField.SOURCE_FUNCTION) == b"SyncRepWaitForLSN":
                errors.append(ServerError("", "no standby confirmed the commit"))

        pg.notice_handler = on_notice
        # A pooler makes up a process id. Behind one, the session is not longrun's to change.
        self.is_pooled = self.execute("SELECT pg_backend_pid()") != b"%d" % pg.backend_pid
        if not self.is_pooled:
            self.execute(_OWN_SESSION)
        migrate(self.execute, may_create)
        if not self.is_pooled:
            self.execute("SELECT longrun.configure(false)")
            pg.send_prepare(b"run", _RUN)
            self.is_sending = True
            self.wait(_SECONDS_TO_SET_UP)
