"""Finds the runtime of the running event loop, and imports neither loop until one runs."""

import sys

from longrun.runtime.base import Runtime

_runtimes: dict[object, Runtime] = {}


def current_runtime() -> Runtime:
    if asyncio := sys.modules.get("asyncio"):
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            if loop in _runtimes:
                return _runtimes[loop]
            from longrun.runtime.on_asyncio import AsyncioRuntime

            return _remember(loop, AsyncioRuntime(loop))

    trio = sys.modules.get("trio")
    if trio is None:
        raise RuntimeError("longrun's async classes need a running asyncio or trio event loop")
    from longrun.runtime.on_trio import TrioRuntime

    token = trio.lowlevel.current_trio_token()
    return _runtimes.get(token) or _remember(token, TrioRuntime())


def _remember(loop: object, runtime: Runtime) -> Runtime:
    for other, known in list(_runtimes.items()):
        if known.closed:
            _runtimes.pop(other, None)
    _runtimes[loop] = runtime
    return runtime
