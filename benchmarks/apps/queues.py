"""The task queues at their fastest, and a worker for each."""

import asyncio
import warnings
from typing import Any

import celery.exceptions
import huey
import procrastinate
import taskiq_redis
from taskiq.api import run_receiver_task
from taskiq.serializers import ORJSONSerializer

from benchmarks.harness import Store

# Shorter, and huey's worker and caller keep each other out of the file.
HUEY_POLL = 0.0001
# A job that is announced while the worker looks for another is found only by a poll.
PROCRASTINATE_WORKER = {"fetch_job_polling_interval": 0.002, "install_signal_handlers": False}


def echo(number: int) -> int:
    return number


async def async_echo(number: int) -> int:
    return number


def taskiq_task(store: Store) -> Any:
    results: Any = taskiq_redis.RedisAsyncResultBackend(store.plain_url, result_ex_time=3600)
    broker = taskiq_redis.ListQueueBroker(store.plain_url).with_result_backend(results)
    return broker.with_serializer(ORJSONSerializer()).register_task(async_echo, "echo")


def taskiq_worker(store: Store) -> None:
    broker = taskiq_task(store).broker
    asyncio.run(run_receiver_task(broker, validate_params=False, max_prefetch=100))


def procrastinate_task(store: Store, work: Any = async_echo) -> Any:
    connector = procrastinate.PsycopgConnector(conninfo=store.plain_url, min_size=4, max_size=8)
    return procrastinate.App(connector=connector).task(name="echo")(work)


def procrastinate_worker(store: Store, concurrency: int) -> None:
    procrastinate_task(store).blueprint.run_worker(concurrency=concurrency, **PROCRASTINATE_WORKER)


def huey_task(store: Store) -> Any:
    return huey.SqliteHuey(filename=store.path, fsync=True, timeout=60).task(name="echo")(echo)


def huey_worker(store: Store) -> None:
    polling = {"initial_delay": HUEY_POLL, "max_delay": HUEY_POLL, "backoff": 1}
    huey_task(store).huey.create_consumer(periodic=False, **polling).run()


def celery_task(store: Store) -> Any:
    app = celery.Celery(broker=store.plain_url, backend=store.plain_url)
    app.conf.update(worker_prefetch_multiplier=128, worker_disable_rate_limits=True)
    return app.task(name="echo")(echo)


def celery_worker(store: Store) -> None:
    warnings.simplefilter("ignore", celery.exceptions.SecurityWarning)  # As root, in CI.
    alone = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    celery_task(store).app.Worker(pool="solo", loglevel="ERROR", quiet=True, **alone).start()
