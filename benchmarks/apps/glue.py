"""The shop under slowapi, idemkit and taskiq-redis together."""

import idemkit
from fastapi import FastAPI

from benchmarks.apps import queues
from benchmarks.apps.shop import shop
from benchmarks.apps.workload import RATE
from benchmarks.harness import Store
from benchmarks.peers.keyed_requests import idemkit_config
from benchmarks.peers.limited_requests import slowapi_limiter


def under_glue(store: Store, poll: float) -> FastAPI:
    task = queues.taskiq_task(store)

    async def work(number: int) -> int:
        sent = await task.kiq(number)
        return int((await sent.wait_result(check_interval=poll)).return_value)

    app = shop(work, slowapi_limiter(store).limit(RATE))
    backend = idemkit.RedisBackend.from_url(store.plain_url)
    app.add_middleware(idemkit.IdempotencyMiddleware, backend=backend, config=idemkit_config())
    return app
