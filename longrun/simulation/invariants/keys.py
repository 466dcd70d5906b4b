"""A remembered key starts one job, and only that job's answer is given for it."""

from longrun import HandlerAnswer
from longrun.simulation.ledger import Ledger, Work
from longrun.simulation.reply import Reply
from longrun.stores import Answer

NAME = "one-start-per-key"
_NOT_NOW = (401, 409, 429, 503)


class Keys:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._holders: dict[str, Work] = {}  # No two calls have the same key.

    def on_start(self, job: Work, key: str) -> None:
        ledger, earlier = self._ledger, self._holders.get(key)
        ledger.checks[NAME] += 1
        self._holders[key] = job
        if earlier and not ledger.may_be_older(earlier, earlier.lifetime) and not frees(earlier):
            ledger.fail(NAME, f"the key of {earlier} started a second job")

    def on_reply(self, job: Work, reply: Reply, key: str | None) -> None:
        """`key` is the one that the client's call has, whether or not this request sent it."""
        if job.key != key:
            self._ledger.fail(NAME, f"{job} was given to a call that has another key")
        elif reply.signed_by is not None and (
            reply.signed_by[0] != job.id
            or reply.status != job.status
            or reply.size != len(job.body)
        ):
            self._ledger.fail(NAME, f"{job} came back with an answer that it never gave")

    def forget(self, job: Work) -> None:
        if job.key and self._holders.get(job.key) is job:
            del self._holders[job.key]


def frees(job: Work) -> bool:
    """Whether the job has given an answer that leaves its key free."""
    if job.stored_at == float("inf") or job.route is None:
        return False
    if job.status in _NOT_NOW:
        return True
    try:
        says = job.route.frees_key
        return says is not None and says(HandlerAnswer(Answer(job.status, [], job.body)))
    except Exception:  # longrun has logged it, and must keep the key.
        return False
