"""What can go wrong in a scenario. Each fault strikes `at` a time, and again `every` so often."""

import math

from longrun.simulation.cluster import Cluster
from longrun.simulation.values import Time, number, optional, whole


class Fault:
    worker: int | None = None
    seconds: float

    def __init__(self, at: Time, every: Time | None) -> None:
        self.at = number("at", at)
        self.every = optional("every", every, 0.001)

    def times(self, duration: float) -> list[float]:
        every = self.every or duration
        return [self.at + it * every for it in range(math.ceil((duration - self.at) / every))]

    async def strike(self, cluster: Cluster) -> None:
        raise NotImplementedError


class _WorkerFault(Fault):
    def __init__(
        self, at: Time, seconds: Time, *, every: Time | None = None, worker: int | None = None
    ) -> None:
        super().__init__(at, every)
        self.seconds = number("seconds", seconds)
        self.worker = None if worker is None else whole("worker", worker, 0)


class Crash(_WorkerFault):
    """A worker is killed, and a new one starts `seconds` later. By default, one at random."""

    async def strike(self, cluster: Cluster) -> None:
        worker = cluster.pick(self.worker)
        if worker in cluster.serving:
            cluster.kill(worker)
            await cluster.world.outside.after(self.seconds)
            cluster.start(worker.number)


class Deploy(_WorkerFault):
    """A worker drains, and a new one starts `seconds` later. By default, each worker in turn."""

    async def strike(self, cluster: Cluster) -> None:
        for it in range(len(cluster.workers)) if self.worker is None else [self.worker]:
            worker = cluster.workers[it]
            if worker in cluster.serving and not worker.is_draining and await cluster.drain(worker):
                await cluster.world.outside.after(self.seconds)
                cluster.start(it)


class Pause(_WorkerFault):
    """A worker stands still for `seconds`, and requests queue for it. By default, one at random."""

    async def strike(self, cluster: Cluster) -> None:
        worker = cluster.pick(self.worker)
        worker.pauses += 1
        worker.process.pause()
        cluster.ledger.note_trouble(worker.number)
        await cluster.world.outside.after(self.seconds)
        worker.pauses -= 1
        if not worker.pauses and worker in cluster.serving:
            worker.process.resume()


class Outage(_WorkerFault):
    """The store is out of one worker's reach for `seconds`. By default, out of every worker's."""

    async def strike(self, cluster: Cluster) -> None:
        numbers = range(len(cluster.workers)) if self.worker is None else [self.worker]
        for it in numbers:
            cluster.ledger.outages[it] += 1
            cluster.ledger.note_trouble(it)
        await cluster.world.outside.after(self.seconds)
        for it in numbers:
            cluster.ledger.outages[it] -= 1


class ClockStep(Fault):
    """The wall clock jumps by `seconds`, which may be negative, for the store and all workers."""

    def __init__(self, at: Time, seconds: Time, *, every: Time | None = None) -> None:
        super().__init__(at, every)
        self.seconds = number("seconds", seconds, -1e8, 1e8)

    async def strike(self, cluster: Cluster) -> None:
        cluster.ledger.step_clock(self.seconds)
        cluster.invariants.buckets.start_over()
