"""What every outage of a store must look like, whatever its cause."""

from tests.processes.calls import POOL_FULL, UNAVAILABLE
from tests.support.processes import eventually

# A store step may take a quarter of the deadline, so with this it fails after 1 s and not 3.
IMPATIENT = {"deadline": 4, "wait": 4, "poll_wait": 4}


class Outage:
    """Make one before the fault. `worker` has the settings `IMPATIENT`."""

    def __init__(self, site, worker):
        self._site = site
        self._worker = worker
        self.earlier = worker.run("earlier")
        self._waiting = worker.submit("meanwhile", gate="meanwhile")
        site.wait_for("start", "meanwhile")

    def check_during(self):
        site, worker = self._site, self._worker
        site.open_gate("meanwhile")
        refused = worker.submit("refused", path="/single")
        limited = [worker.send("GET", "/limited") for _ in range(7)]
        holders = [worker.submit("holder", path="/plain", gate="holder") for _ in range(2)]

        assert worker.get("/").status == 200
        assert sorted(call.reply().status for call in limited) == [200] * 5 + [429] * 2
        site.wait_for("start", "holder", times=2)
        assert worker.run("third", path="/plain").outcome == POOL_FULL
        site.open_gate("holder")
        assert [call.reply().status for call in holders] == [200, 200]

        refusal = refused.reply()
        assert refusal.outcome == UNAVAILABLE
        assert refusal.json["retryAfter"] == int(refusal.headers["Retry-After"])
        assert site.runs("refused") == 0
        self._answer = self._waiting.reply()
        assert self._answer.status == 200

    def check_after(self, witness):
        """`witness` is another worker, which knows only what the store does."""
        eventually(lambda: witness.poll(self._answer.job_id).body == self._answer.body)
        assert witness.run_held("meanwhile").body == self._answer.body
        # Its claim may have landed, and then the key and the one slot come free a little later.
        eventually(lambda: self._worker.run("refused", path="/single", wait=1).status == 200)
        assert [self._site.runs(name) for name in ("meanwhile", "refused")] == [1, 1]


def lose_the_reply_to_a_claim(proxy, direct_url, deploy):
    """The claim lands, is withdrawn, and leaves its key free."""
    site = deploy(proxy.url)
    worker, witness = site.start(**IMPATIENT), site.start(store=direct_url)
    assert worker.run("warm", token="eve").status == 200

    proxy.replies_flow.clear()
    call = worker.submit("lost", path="/single")
    (landed,) = eventually(lambda: witness.get("/jobs").json["jobs"])
    assert call.reply().outcome == UNAVAILABLE
    proxy.heal()

    eventually(lambda: witness.poll(landed["jobId"]).status == 404)
    assert site.runs("lost") == 0
    assert witness.run("lost", path="/single").status == 200
