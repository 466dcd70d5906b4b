"""The clients of one `Traffic`: when they call, and how each sees its call through."""

import itertools
import math
from collections.abc import Awaitable, Iterator
from random import Random

from longrun.simulation.calls import Call, answer_body
from longrun.simulation.cluster import Cluster, Exchange
from longrun.simulation.ledger import Work
from longrun.simulation.parties import sender_of, targets_of
from longrun.simulation.reply import RUNNING, Reply
from longrun.simulation.report import Calls
from longrun.simulation.scenario import Traffic

_DAY = 86400.0
_NOT_NOW = (429, 503)
_NEAR_THE_EDGE = 0.01
# How long after the scenario's end a client still polls or retries.
_OVERTIME = 3600.0


class Clients:
    def __init__(
        self, traffic: Traffic, cluster: Cluster, end: float, random: Random, numbers: Iterator[int]
    ) -> None:
        self.calls = Calls(traffic.name)
        self._traffic = traffic
        self._habits = habits = traffic.habits
        self._cluster = cluster
        self._world = cluster.world
        self._after = cluster.world.outside.after
        self._end = end
        self._random = random
        self._numbers = numbers
        self._targets = targets_of(traffic, cluster.policy)
        self._senders = [
            sender_of(traffic, account, credential, next(numbers))
            for account in traffic.accounts
            for credential in range(traffic.credentials)
        ]
        self._outcomes = list(traffic.statuses)
        self._weights = list(itertools.accumulate(traffic.statuses.values()))

        policy = cluster.policy
        self._wait = policy.wait if habits.wait is None else min(habits.wait, policy.wait)
        self._poll_wait = min(habits.poll_wait, policy.poll_wait)

    async def arrive(self) -> None:
        """Calls come at the rate of noon, and each is then kept by the chance of its hour."""
        traffic, random, world = self._traffic, self._random, self._world
        swing, at = traffic.daily_swing, traffic.start
        peak = traffic.per_second * len(traffic.accounts) * (1 + swing)
        end = self._end if traffic.end is None else min(self._end, traffic.end)
        while (at := at + random.expovariate(peak)) < end:
            if random.random() * (1 + swing) <= 1 - swing * math.cos(math.tau * at / _DAY):
                await self._after(at - world.now)
                world.outside.spawn(self._see_through(self._new_call()))

    def _new_call(self) -> Call:
        traffic, random, number = self._traffic, self._random, next(self._numbers)
        sender = self._senders[int(random.random() * len(self._senders))]
        target = self._targets[int(random.random() * len(self._targets))]
        headers, key = sender.headers, None
        if target.route and random.random() < self._habits.keyed:
            key = f"call-{number:08}"
            headers = {**headers, b"idempotency-key": key.encode()}
        status, error = self._outcomes[0]
        if len(self._outcomes) > 1:
            status, error = random.choices(self._outcomes, cum_weights=self._weights)[0]
        seconds, answer = traffic.seconds(random), answer_body(traffic.size(random), error)
        body = b"%d" % number
        return Call(sender, target, key, headers, body, seconds, status, answer, traffic.steps)

    async def _see_through(self, call: Call) -> None:
        habits, world, began = self._habits, self._world, self._world.now
        self.calls.made += 1
        reply = await self._send(call)
        for _ in range(habits.retries):
            if (reply.status and reply.status not in _NOT_NOW) or self._is_too_late():
                break
            await self._after(habits.retry_every or max(reply.retry_after, 1.0))
            reply = await self._send(call)
        job = self._cluster.ledger.jobs.get(reply.job_id)
        if job is not None and reply.outcome == RUNNING and habits.polls:
            reply = await self._follow(call, job, reply)
        self._count(reply, world.now - began)

        if job is not None and habits.probes_expiry and job.stored_at < math.inf:
            for edge in (job.keep, job.lifetime):
                for side in (-_NEAR_THE_EDGE, _NEAR_THE_EDGE):
                    if await self._stay_away(job.stored_at + edge + side - world.wall()):
                        await self._poll(call, job)
        if habits.come_back and await self._stay_away(habits.come_back(self._random)):
            if job is not None:
                await self._poll(call, job)
            if call.key:
                await self._send(call)

    async def _follow(self, call: Call, job: Work, reply: Reply) -> Reply:
        while not self._is_too_late():
            await self._after(self._habits.poll_every or max(reply.retry_after, 1.0))
            reply = await self._poll(call, job)
            if reply.outcome != RUNNING and (reply.job_id or reply.status == 404):
                return reply
        return Reply(202, RUNNING)

    def _send(self, call: Call) -> Awaitable[Reply]:
        exchange = Exchange(call, call.headers, self._wait if call.target.route else math.inf)
        return self._cluster.send(exchange, self._habits.hang_up)

    def _poll(self, call: Call, job: Work) -> Awaitable[Reply]:
        exchange = Exchange(call, call.sender.poll_headers, self._poll_wait, job)
        return self._cluster.send(exchange, self._habits.hang_up)

    async def _stay_away(self, seconds: float) -> bool:
        """Sleep, unless the scenario would be over by then."""
        if self._world.now + seconds >= self._end:
            return False
        await self._after(seconds)
        return True

    def _is_too_late(self) -> bool:
        return self._world.now > self._end + _OVERTIME

    def _count(self, reply: Reply, seconds: float) -> None:
        calls = self.calls
        if not reply.status or reply.outcome == RUNNING:
            calls.abandoned += 1
        elif reply.status in _NOT_NOW:
            calls.refused += 1
        elif reply.status >= 400:
            calls.failed += 1
        else:
            calls.succeeded += 1
            if seconds > calls.slowest:
                calls.slowest = round(seconds, 3)
