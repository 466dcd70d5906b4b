"""No bucket gives out more tokens than its rate allows, and a refusal stops the request."""

from longrun.simulation.ledger import ROUNDING, Ledger
from longrun.simulation.reply import RATE_LIMITED, Reply
from longrun.stores import Decision, Rate

NAME = "buckets"


class Buckets:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._wall = ledger.world.wall
        # When all that a bucket gave out will have been earned, and how much its window gave.
        self._given: dict[tuple[str, str], tuple[float, int]] = {}
        self.refused_by: str | None = None
        self.asked = 0  # Takes, whether or not they reached the store.

    def start_over(self) -> None:
        """After a step of the clock, tokens given before and after cannot be compared."""
        self._given.clear()

    def on_take(self, limit: str, subject: str, rate: Rate, cost: int, decision: Decision) -> None:
        self._ledger.checks[NAME] += 1
        if not decision.allowed:
            self.refused_by = limit
            return
        now, bucket = self._wall(), (limit, subject)
        earlier = self._given.get(bucket)
        if not rate.window:
            earned_at = (
                earlier[0] if earlier and earlier[0] > now else now
            ) + cost / rate.per_second
            given, is_over = 0, earned_at - now > rate.refill_time + ROUNDING
        else:
            earned_at, given = earlier or (decision.reset_at, 0)
            # Within rounding of a window's end, the store says on which side the request fell.
            if now >= earned_at - ROUNDING and decision.reset_at > earned_at + ROUNDING:
                earned_at, given = now + rate.period, 0
            given += cost
            is_over = given > rate.size
        self._given[bucket] = earned_at, given
        if is_over:
            self._ledger.fail(NAME, f"the limit '{limit}' admitted a request with no token left")

    def on_limits_skipped(self, reply: Reply | None) -> None:
        if reply is None or reply.outcome != RATE_LIMITED:
            self._ledger.fail(NAME, "a request was admitted without asking one of its limits")

    def on_refusal_answered(self, reply: Reply) -> None:
        if reply.outcome != RATE_LIMITED:
            how = f"the limit '{self.refused_by}' refused a request, which got {reply.status}"
            self._ledger.fail(NAME, how)
        self.refused_by = None
