"""How the workers of one server find each other: each holds a lock that stands for their parent."""

import os
from functools import cache
from zlib import crc32

from longrun.runtime.servers import is_worker
from longrun.runtime.timers import real_monotonic

_TIME_FOR_ALL_TO_START = 1.0


class Siblings:
    """The other workers of this one's master that serve the service `name`."""

    def __init__(self, name: str) -> None:
        self._byte = os.getppid() << 32 | crc32(f"{os.getcwd()} {name}".encode(errors="replace"))
        self.may_exist = is_worker() and hasattr(os, "lockf") and self._lock(exclusive=False)
        self.all_known_at = real_monotonic() + _TIME_FOR_ALL_TO_START

    def any_alive(self) -> bool:
        is_alone = self._lock(exclusive=True)
        self._lock(exclusive=False)
        return not is_alone

    def _lock(self, *, exclusive: bool) -> bool:
        import fcntl

        mode = fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH
        try:
            fcntl.lockf(_lock_file(), mode, 1, self._byte)
        except OSError:
            return False
        return True


@cache
def _lock_file() -> int:
    """One empty file for all of a user's servers. Closing it would drop the locks."""
    import tempfile

    path = os.path.join(tempfile.gettempdir(), f"longrun-workers-{os.getuid()}.lock")
    return os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
