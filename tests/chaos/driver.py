"""One run: load and faults side by side, then a replay of every key that started."""

import asyncio
import time
from collections import Counter
from pathlib import Path
from random import Random

from tests.chaos.audit import Audit
from tests.chaos.load import Client, Orders
from tests.chaos.rules import DRAIN, OWED, SETTINGS
from tests.processes.deployment import LEASE, Deployment

_SERVERS = ["uvicorn", "uvicorn", "uvicorn", "gunicorn-gthread"]
_CLIENTS_PER_WORKER = 6
_REPLAY_TRIES = 50
_BACK_OFF = 0.1  # Or an outage's quick refusals would make up most of the requests.
_FAULTS = ("kills", "pauses", "redeploys")


def run_chaos(folder, store, requests, seed, worker_faults=_FAULTS, rest=0):
    """Send at least `requests`, and go on until each fault has been played. Returns the audit.

    Each client waits `rest` seconds between its requests.
    """
    with Deployment(folder, store.url, __package__) as site:
        audit = asyncio.run(
            _Chaos(site, store, requests, seed, rest).run([*worker_faults, *store.faults])
        )
        for worker in site.workers:
            if "Traceback" in worker.output:
                audit.violations.append(f"a worker logged an error:\n{worker.output[-3000:]}")
    return audit


class _Chaos:
    def __init__(self, site, store, requests, seed, rest):
        self._site = site
        self._store = store
        self._outages = []
        self._requests = requests
        self._rest = rest
        self._random = Random(f"faults {seed}")
        self._orders = Orders(Random(f"orders {seed}"))
        self._seats = {}
        self._exchanges = []
        self._faults = Counter()
        self._is_calm = False

    async def run(self, faults):
        seats = range(len(_SERVERS))
        await asyncio.gather(*map(self._fill, seats))
        clients = [Client(self._seats, seat) for seat in list(seats) * _CLIENTS_PER_WORKER]
        await asyncio.gather(self._play(faults), *map(self._send_orders, clients))

        started = {line[2] for line in self._site.ledger.lines() if line[0] == "start"}
        known = started | {it.key for it in self._exchanges if it.job_id}
        due, replays = [order for order in self._orders.made if order.key in known], []
        await asyncio.gather(*(self._replay(client, due, replays) for client in clients))

        audit = Audit(
            self._site.ledger.lines(),
            self._exchanges,
            replays,
            self._outages,
            self._store.holds_answers,
        )
        outcomes = Counter(it.outcome for it in self._exchanges)
        audit.counts = {
            "requests": len(self._exchanges),
            **{f"  {outcome}": count for outcome, count in outcomes.most_common()},
            "keys": len(self._orders.made),
            **self._faults,
            **audit.counts,
        }
        return audit

    async def _send_orders(self, client):
        while not self._is_calm:
            await client.connect()
            self._exchanges.append(exchange := await client.send(*self._orders.next()))
            await asyncio.sleep(
                _BACK_OFF if exchange.outcome == "store_unavailable" else self._rest
            )

    async def _replay(self, client, due, replays):
        while due:
            order = due.pop()
            for _ in range(_REPLAY_TRIES):
                replays.append(replay := await client.send(order))
                if replay.outcome not in ("running", "no_reply", "store_unavailable"):
                    break
                await asyncio.sleep(_BACK_OFF)
        client.close()

    async def _play(self, faults):
        plays = {"kills": self._kill, "pauses": self._pause, "redeploys": self._redeploy}
        while len(self._exchanges) < self._requests:
            for name in self._random.sample(faults, len(faults)):
                await asyncio.sleep(self._random.uniform(0.1, 0.6))
                if name in plays:
                    await plays[name](self._random.randrange(len(_SERVERS)))
                else:
                    await self._upset_store(self._store.faults[name])
                self._faults[name] += 1
        self._is_calm = True

    async def _upset_store(self, fault):
        began = time.monotonic()
        await asyncio.to_thread(fault, self._random)
        self._outages.append((began, time.monotonic()))
        # A worker that is killed before it has stored an answer of the outage takes that along.
        seen = len(self._exchanges)
        while time.monotonic() < self._outages[-1][1] + 30:
            await asyncio.sleep(_BACK_OFF)
            recent, seen = {it.outcome for it in self._exchanges[seen:]}, len(self._exchanges)
            is_serving = "answer" in recent and "store_unavailable" not in recent
            owed = (f"{it.process.pid}-*{OWED}" for it in self._seats.values())
            if is_serving and not any(any(Path(self._site.folder).glob(it)) for it in owed):
                return
        logs = "\n".join(it.output[-1500:] for it in self._seats.values())
        raise AssertionError(f"the workers did not recover within 30 s, but gave {recent}:\n{logs}")

    async def _kill(self, seat):
        worker = self._seats[seat]
        self._site.ledger.write("gone", worker.process.pid, time.monotonic())
        await asyncio.to_thread(worker.kill)
        await self._fill(seat)

    async def _pause(self, seat):
        worker = self._seats[seat]
        worker.pause()
        await asyncio.sleep(self._random.uniform(1.2, 2) * LEASE)
        worker.resume()

    async def _redeploy(self, seat):
        worker = self._seats[seat]
        # The soonest that it may give up on its jobs.
        self._site.ledger.write("gone", worker.process.pid, time.monotonic() + DRAIN)
        await asyncio.gather(asyncio.to_thread(worker.terminate), self._fill(seat))

    async def _fill(self, seat):
        self._seats[seat] = await asyncio.to_thread(self._site.start, _SERVERS[seat], **SETTINGS)
