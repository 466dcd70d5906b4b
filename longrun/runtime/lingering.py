"""Lets work finish on an event loop that closes without warning.

`asyncio.run` cancels every task that is left, and has no hook before that. A lifespan or an
`async with` drains jobs first, and there they are plain tasks. A mounted app has neither, nor has
a test client that makes a loop for each request, and their jobs would be lost.
"""

import asyncio
from functools import partial
from typing import Any

from longrun.runtime.timers import REAL_TIMERS


class LingeringTask(asyncio.Task[None]):
    linger: float

    def cancel(self, msg: Any = None) -> bool:
        loop = self.get_loop()
        # Every other cancellation comes from inside the running loop.
        if loop.is_running() or self.done():
            return super().cancel(msg)
        abort = partial(loop.call_soon_threadsafe, self.cancel)
        timer = REAL_TIMERS.call_at(REAL_TIMERS.now() + self.linger, abort)
        self.add_done_callback(lambda _: REAL_TIMERS.cancel(timer))
        return True
