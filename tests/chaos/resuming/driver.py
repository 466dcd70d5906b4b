"""One run: jobs and faults side by side, a wait with no request, and a replay of every key."""

import asyncio
import subprocess
import time
from collections import Counter
from random import Random

from tests.chaos.load import Client, Order
from tests.chaos.resuming.audit import Audit
from tests.chaos.rules import ACCOUNTS
from tests.processes.deployment import LEASE, Deployment

FAULTS = ("kills", "pauses", "deploys")

_SERVERS = ["uvicorn", "gunicorn-gthread", "hypercorn"]
_CLIENTS_PER_WORKER = 8
_WEIGHT_OF_SECONDS = {0: 50, 0.02: 30, 0.3: 15, 3: 5}
_REPEATS = 0.2
_BACK_OFF = 0.1
_PATIENCE = 60
_SETTINGS = {"drain": 10, "wait": 0.2, "max_finished": 10**7}


def run_chaos(folder, store, jobs, seed, faults=FAULTS):
    """Start at least `jobs`, and go on until each fault has been played. Returns the audit."""
    with Deployment(folder, store, __package__) as site:
        audit = asyncio.run(_Chaos(site, seed, faults).run(jobs))
        for worker in site.workers:
            if "Traceback" in worker.output:
                audit.violations.append(f"a worker logged an error:\n{worker.output[-3000:]}")
    return audit


def _stop(worker):
    try:
        worker.terminate()
    except subprocess.TimeoutExpired:
        raise AssertionError(f"a worker did not stop:\n{worker.output[-3000:]}") from None


class _Chaos:
    def __init__(self, site, seed, faults):
        self._site = site
        self._faults = faults
        # With deploys alone no lease may lapse, so only a hand-over moves a job in time.
        self._lease = 2 * _PATIENCE if set(faults) == {"deploys"} else 2 * LEASE
        self._dice, self._random = Random(f"faults {seed}"), Random(f"orders {seed}")
        self._seats = {}
        self._orders = []
        self._exchanges = []
        self._played = Counter()
        self._is_calm = False

    async def run(self, jobs):
        seats = range(len(_SERVERS))
        await asyncio.gather(*map(self._fill, seats))
        clients = [Client(self._seats, seat) for seat in list(seats) * _CLIENTS_PER_WORKER]
        await asyncio.gather(self._play(jobs), *map(self._send_orders, clients))
        unended = await self._wait_for_on_end()
        due = list(self._orders)
        await asyncio.gather(*(self._replay(client, due) for client in clients))
        await self._wait_for_on_end({it.job_id for it in self._exchanges if it.body is not None})

        audit = Audit(self._site.ledger.lines(), self._exchanges)
        audit.violations += [f"not ended without a request: {it}" for it in unended]
        audit.counts |= self._played
        return audit

    async def _send_orders(self, client):
        random, orders = self._random, self._orders
        while not self._is_calm:
            await client.connect()
            if orders and random.random() < _REPEATS:
                order = random.choice(orders[-200:])
            else:
                (seconds,) = random.choices(list(_WEIGHT_OF_SECONDS), _WEIGHT_OF_SECONDS.values())
                order = Order(f"key-{len(orders):08}", random.choice(ACCOUNTS), seconds)
                orders.append(order)
            await self._send(client, order, lambda exchange: exchange.job_id)

    async def _replay(self, client, due):
        while due:
            await self._send(client, due.pop(), lambda it: it.job_id and it.outcome != "running")
        client.close()

    async def _send(self, client, order, is_done):
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            self._exchanges.append(exchange := await client.send(order))
            if is_done(exchange):
                return
            client.close()  # As a load balancer would, or it may stay with a worker that drains.
            await asyncio.sleep(_BACK_OFF)

    async def _wait_for_on_end(self, completed=frozenset()):
        """Returns the jobs that `on_end` has still not heard of."""
        deadline = time.monotonic() + _PATIENCE
        known = {it.job_id for it in self._exchanges if it.job_id}
        while True:
            told = [line[1:] for line in self._site.ledger.lines() if line[0] == "on_end"]
            missing = known - {job for job, _ in told}
            missing |= completed - {job for job, outcome in told if outcome == "COMPLETED"}
            if not missing or time.monotonic() > deadline:
                return missing
            await asyncio.sleep(3 * _BACK_OFF)

    async def _play(self, jobs):
        plays = {"kills": self._kill, "pauses": self._pause, "deploys": self._deploy}
        while not self._played or len(self._orders) < jobs:
            for name in self._dice.sample(self._faults, len(self._faults)):
                await asyncio.sleep(self._dice.uniform(0.3, 0.8))
                await plays[name](self._dice.randrange(len(_SERVERS)))
                self._played[name] += 1
        self._is_calm = True

    async def _kill(self, seat):
        await asyncio.to_thread(self._harm(seat).kill)
        await self._fill(seat)

    async def _pause(self, seat):
        worker = self._harm(seat)
        worker.pause()
        await asyncio.sleep(self._dice.uniform(0.8, 1.6) * self._lease)
        worker.resume()

    async def _deploy(self, first):
        """Every worker is replaced, one after another."""
        for seat in ((first + it) % len(_SERVERS) for it in range(len(_SERVERS))):
            await asyncio.gather(asyncio.to_thread(_stop, self._seats[seat]), self._fill(seat))

    def _harm(self, seat):
        self._site.ledger.write("harmed", self._seats[seat].process.pid)
        return self._seats[seat]

    async def _fill(self, seat):
        self._seats[seat] = await asyncio.to_thread(
            self._site.start, _SERVERS[seat], lease=self._lease, **_SETTINGS
        )
