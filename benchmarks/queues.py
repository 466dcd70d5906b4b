"""The task queues at their fastest, and a worker process for each."""

import asyncio
import sys
from contextlib import AbstractContextManager
from typing import Any

import celery
import huey
import taskiq_redis
from taskiq.api import run_receiver_task
from taskiq.serializers import ORJSONSerializer

from benchmarks.harness.bench import sqlite_path
from benchmarks.harness.processes import running

# Shorter, and huey's worker and caller keep each other out of the file.
HUEY_POLL = 0.0001


def echo(number: int) -> int:
    return number


async def async_echo(number: int) -> int:
    return number


def taskiq_task(store: str) -> Any:
    results: Any = taskiq_redis.RedisAsyncResultBackend(store, result_ex_time=3600)
    broker = taskiq_redis.ListQueueBroker(store).with_result_backend(results)
    return broker.with_serializer(ORJSONSerializer()).register_task(async_echo, "echo")


def huey_task(store: str) -> Any:
    queue = huey.SqliteHuey(filename=sqlite_path(store), fsync=True, timeout=60)
    return queue.task(name="echo")(echo)


def celery_task(store: str) -> Any:
    app = celery.Celery(broker=store, backend=store)
    app.conf.update(worker_prefetch_multiplier=128, worker_disable_rate_limits=True)
    return app.task(name="echo")(echo)


def worker(queue: str, store: str) -> AbstractContextManager[object]:
    # Not `-m`: huey knows a task by the name of its module.
    code = f"import sys, {__name__} as queues; queues.work(*sys.argv[1:])"
    return running([sys.executable, "-c", code, queue, store])


def work(queue: str, store: str) -> None:
    if queue == "taskiq":
        broker = taskiq_task(store).broker
        asyncio.run(run_receiver_task(broker, validate_params=False, max_prefetch=100))
    elif queue == "huey":
        polling = {"initial_delay": HUEY_POLL, "max_delay": HUEY_POLL, "backoff": 1}
        huey_task(store).huey.create_consumer(periodic=False, **polling).run()
    else:
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        celery_task(store).app.worker_main(["worker", "--pool=solo", "--loglevel=ERROR", *quiet])
