"""The service under test: its workers, and the load balancer before them."""

import math
from collections.abc import Callable
from functools import partial
from random import Random

from longrun import Longrun
from longrun.simulation.app import App
from longrun.simulation.calls import Call, buckets_of
from longrun.simulation.invariants import Invariants
from longrun.simulation.ledger import ROUNDING, Ledger, Work
from longrun.simulation.network import Link, SharedStore
from longrun.simulation.reply import HUNG_UP, LOST, RUNNING, Reply, read_reply
from longrun.simulation.tally import Tally
from longrun.stores import MemoryStore, Store
from longrun.testing import VirtualRequest, VirtualWorker, World

_LOOK_EVERY = 0.1


class Exchange:
    """One request on its way. With a `job`, it is a poll."""

    __slots__ = ("call", "headers", "job", "reply", "seen_at", "wait")

    def __init__(
        self, call: Call, headers: dict[bytes, bytes], wait: float, job: Work | None = None
    ) -> None:
        self.call = call
        self.headers = headers
        self.wait = wait
        self.job = job
        self.seen_at = math.inf
        self.reply: Reply | None = None


class Worker:
    def __init__(self, number: int, process: VirtualWorker, link: Link) -> None:
        self.number = number
        self.process = process
        self.link = link
        self.pauses = 0
        self.is_draining = False
        self.open: dict[Exchange, Callable[[], object]] = {}  # How to wake the client of each.


class Cluster:
    def __init__(
        self, world: World, policy: Longrun, store: Store, workers: int, seed: int
    ) -> None:
        self.world = world
        self.policy = policy
        budget = store.budget.size if isinstance(store, MemoryStore) else math.inf
        self.ledger = Ledger(world, workers, seed, budget)
        self.invariants = Invariants(self.ledger, policy)
        self.store = SharedStore(store, self.ledger, self.invariants, self._on_left)
        self.tally = Tally()
        self.workers: dict[int, Worker] = {}
        self.serving: list[Worker] = []
        self._routed: list[Worker] = []  # Those that serve, and do not drain.
        # Workers look for left jobs only after a fault, since days of looking would be slow.
        self._is_calm = True
        self.ledger.on_stir = partial(self._set_calm, False)
        self.store.on_calm = partial(self._set_calm, True)
        self._random = Random(f"balancer {seed}")
        self._id_header = f"{policy.header_prefix}job-id".lower().encode()
        self._buckets_of_a_poll = buckets_of(policy, "GET", f"{policy.jobs_path}/{'0' * 32}")
        self._app = App(self.store, self.tally)

    def start(self, number: int) -> None:
        link = Link(self.store, number)
        process = VirtualWorker(self.world, self.policy, link, self.invariants.endings.on_told)
        worker = self.workers[number] = Worker(number, process, link)
        self.serving.append(worker)
        self._routed.append(worker)
        self._set_looking(worker)

    async def drain(self, worker: Worker) -> bool:
        """Stop a worker as a deploy does. False if a crash got there first."""
        outside, process = self.world.outside, worker.process
        worker.is_draining = True
        self._routed.remove(worker)
        self.ledger.drain_ends[worker.number] = self.world.now + process.drain_seconds - ROUNDING
        process.spawn(flow := process.drain())
        while flow in process.tasks:
            await outside.after(_LOOK_EVERY)
        if is_alive := worker in self.serving:
            self.kill(worker)
        return is_alive

    def kill(self, worker: Worker) -> None:
        self.serving.remove(worker)
        if not worker.is_draining:
            self._routed.remove(worker)
        left = self.ledger.held_by(worker.number)
        self.ledger.note_crash(worker.number)
        self.ledger.drain_ends[worker.number] = math.inf
        for job in left:
            self._on_left(job)
        worker.link.is_dead = True
        worker.process.kill()
        for exchange, wake in worker.open.items():
            exchange.reply = LOST
            wake()

    def _set_calm(self, is_calm: bool) -> None:
        if is_calm != self._is_calm:
            self._is_calm = is_calm
            for worker in self._routed:
                self._set_looking(worker)

    def _set_looking(self, worker: Worker) -> None:
        resume = partial(self._app.resume, worker.process, worker.number)
        worker.process.take_up_jobs(None if self._is_calm else resume)

    def _on_left(self, job: Work) -> None:
        if job.resume_within:
            self.world.outside.spawn(self.invariants.endings.watch(job, self._able_workers))

    def _able_workers(self) -> set[tuple[Worker, int]]:
        """Those that could take up a job, each with a count that any trouble changes."""
        ledger = self.ledger
        return {
            (it, ledger.troubles[it.number])
            for it in self._routed
            if not it.pauses
            and not ledger.outages[it.number]
            and it.process.unfinished < it.process.max_jobs // 4
        }

    def pick(self, number: int | None) -> Worker:
        return self.workers[self._random.randrange(len(self.workers)) if number is None else number]

    def close(self) -> None:
        for worker in list(self.serving):
            self.kill(worker)
        self.world.outside.kill()
        if self.store.is_open:
            self.store.session.close()

    def check_open_requests(self) -> None:
        for worker in self.serving:
            for exchange in worker.open:
                self.invariants.deadlines.check(worker.process, exchange.seen_at, exchange.wait)

    async def send(self, exchange: Exchange, patience: float | None) -> Reply:
        """Have a worker answer. It carries on if the client runs out of patience."""
        reply, serving = LOST, self._routed
        if serving:
            worker = serving[int(self._random.random() * len(serving))]
            buckets = self.invariants.buckets
            due = self._buckets_of_a_poll if exchange.job else exchange.call.target.buckets
            due += buckets.asked
            worker.process.spawn(self._serve(worker, exchange))  # It runs on past its limits.
            if buckets.asked < due and not worker.pauses:
                buckets.on_limits_skipped(exchange.reply)
            if exchange.reply is None:
                outside = self.world.outside
                nap = outside.nap() if patience is None else outside.after(patience)
                worker.open[exchange] = nap.wake
                await nap
            reply = exchange.reply or HUNG_UP
        self.tally.answers[reply.status, reply.outcome] += 1
        return reply

    async def _serve(self, worker: Worker, exchange: Exchange) -> None:
        call, polled, process = exchange.call, exchange.job, worker.process
        if polled is None:
            method, path, body = call.target.method, call.target.path, call.body
        else:
            method, path, body = "GET", f"{self.policy.jobs_path}/{polled.id}", b""
        handler = partial(self._app.handle, call, process, worker.number)
        sender = call.sender
        request = VirtualRequest(
            method, path, exchange.headers, body, sender.caller, sender.address, handler
        )
        exchange.seen_at = self.world.now
        exchange.reply = read_reply(await process.serve(request), self._id_header)
        self._check(process, exchange, exchange.reply)
        if wake := worker.open.pop(exchange, None):
            wake()

    def _check(self, process: VirtualWorker, exchange: Exchange, reply: Reply) -> None:
        invariants, job = self.invariants, exchange.job
        invariants.deadlines.check(process, exchange.seen_at, exchange.wait)
        if invariants.buckets.refused_by is not None:
            invariants.buckets.on_refusal_answered(reply)
        route, was_paused = exchange.call.target.route, process.resumed_at > exchange.seen_at
        if was_paused and route and route.kind.resumable and reply.outcome == RUNNING:
            return  # True when it was asked. Another attempt may have ended the job meanwhile.
        if reply.job_id or reply.outcome == "job_not_found":
            job = job or self.ledger.jobs.get(reply.job_id)
            if job is None:
                invariants.expiry.on_unknown_job(reply)
            else:
                invariants.keys.on_reply(job, reply, exchange.call.key)
                invariants.endings.on_reply(job, reply)
                invariants.expiry.on_reply(job, reply, exchange.seen_at)
