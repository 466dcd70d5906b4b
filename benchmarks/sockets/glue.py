"""The same app under slowapi, idemkit and taskiq-redis together."""

import idemkit
from fastapi import FastAPI

from benchmarks import queues
from benchmarks.harness.processes import served_store
from benchmarks.peers.keyed_requests import idemkit_config
from benchmarks.peers.limited_requests import slowapi_limiter
from benchmarks.sockets.shop import shop
from benchmarks.workload import RATE


def polling_often() -> FastAPI:
    return _under_glue(poll=0.005)


def polling_seldom() -> FastAPI:
    return _under_glue(poll=0.025)


def _under_glue(poll: float) -> FastAPI:
    store = served_store()
    task = queues.taskiq_task(store)

    async def work(number: int) -> int:
        sent = await task.kiq(number)
        return int((await sent.wait_result(check_interval=poll)).return_value)

    app = shop(work, slowapi_limiter(store).limit(RATE))
    backend = idemkit.RedisBackend.from_url(store)
    app.add_middleware(idemkit.IdempotencyMiddleware, backend=backend, config=idemkit_config())
    return app
