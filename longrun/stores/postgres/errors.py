"""Tells a setting that is wrong from a server that is away."""

import re

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.stores.lanes import NotSent, refused

# libpq gives no code for a connection that failed, only words: its own, the server's or a pooler's.
_WRONG_SETTING = re.compile(
    "authentication failed|no password supplied|(database|role|file) .* does not exist"
    "|pg_hba.conf|not permitted to log in|permission denied for database|no such (database|user)"
    "|invalid .*value|invalid port|bad value|could not match|service .* not found"
    "|unrecognized configuration|unsupported startup|certificate|does not support SSL"
    "|authentication method requirement|channel binding"
)
_QUOTED = re.compile(r""""[^"]*"|(?<!\w)'[^']*'""")  # Hosts, paths and roles may be named anything.
_NO_RIGHT = "42501"
_BROKEN_SCHEMA = ("3F", "42")
# The session has ended, the server has become a standby, or the schema has gone.
_STALE_CONNECTION = ("08", "57P", "25006", "26", "XX", *_BROKEN_SCHEMA)


class ServerError(Exception):
    """The server's error for a statement."""

    def __init__(self, code: str, message: str, *, is_fatal: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.needs_new_connection = is_fatal or code.startswith(_STALE_CONNECTION)


def explain(error: Exception, role: str, password: str, *, was_sent: bool) -> StoreUnavailable:
    words = " ".join(str(error).split())
    if password and password not in (role, "password"):  # Stars there would give it away.
        words = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", words)
    if isinstance(error, StoreMisconfigured):
        return refused(words)
    if isinstance(error, ServerError) and error.code == _NO_RIGHT:
        return refused(
            f"PostgreSQL says: {words}. Have the database's owner apply what "
            f"`longrun schema --role {role}` prints"
        )
    if was_sent and isinstance(error, ServerError) and error.code.startswith(_BROKEN_SCHEMA):
        return refused(f"the schema 'longrun' has been altered: {words}")
    if not was_sent and _WRONG_SETTING.search(_QUOTED.sub('""', words)):
        return refused(f"PostgreSQL cannot be used as the store's URL says: {words}")
    return (StoreUnavailable if was_sent else NotSent)(f"PostgreSQL is unavailable: {words}")
