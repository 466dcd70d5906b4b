"""What operators know this process by."""

import os
import socket

from longrun.core.origin import origin_of
from longrun.runtime.forks import reset_now_and_after_forks


class _Process:
    def __init__(self) -> None:
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.name = f"{socket.gethostname()[:100]}:{os.getpid()}"
        self.origin = origin_of(self.name)  # Of its jobs that are no request's.


THIS_PROCESS = _Process()
