"""Each check can fail. The same scenario passes first, and then one of longrun's rules is bent."""

import pytest
from msgspec.structs import replace

from longrun import Capacity, Limit
from longrun.core.account_lru import Allowance
from longrun.core.token_bucket import Rate
from longrun.engine.leases import Leases
from longrun.engine.pools import Pools
from longrun.engine.roster import Roster
from longrun.engine.waiter import Waiter
from longrun.http.prefer import Preferences
from longrun.http.rate_limits import RateLimits
from longrun.simulation import Crash
from longrun.stores import MemoryStore
from longrun.stores.memory import Buckets, Slots
from longrun.stores.memory.jobs import MemoryJobs
from longrun.stores.memory.table import JobTable
from tests.simulation.support import policy, scenario

SHORT_LIVED = {"keep": 60, "remember": 60}


def with_allowance(**changes):
    def open_store(original, store, terms):
        return original(store, replace(terms, allowance=replace(terms.allowance, **changes)))

    return MemoryStore, "open", open_store


def test_a_store_that_overlooks_a_key(broken):
    impatient = scenario(habits={"hang_up": 1})
    error = broken(impatient, policy(), JobTable, "find_earlier", lambda *_: None)
    assert error.startswith("'one-start-per-key' was broken at 0:00:")
    assert "started a second job" in error


def test_an_error_that_frees_its_key(broken):
    def always_free(original, session, runtime, job, attempt, outcome):
        return original(session, runtime, job, attempt, replace(outcome, frees_key=True))

    failing = scenario(statuses={500: 1}, habits={"come_back": 5})
    assert "second job" in broken(failing, policy(), MemoryJobs, "finish", always_free)


def test_a_store_that_cuts_an_answer_short(broken):
    def cut(original, session, runtime, job, attempt, outcome):
        answer = replace(outcome.answer, body=outcome.answer.body[:-1])
        return original(session, runtime, job, attempt, replace(outcome, answer=answer))

    polling = scenario(habits={"wait": 0})
    assert "never gave" in broken(polling, policy(), MemoryJobs, "finish", cut)


def test_one_job_too_many_of_a_kind(broken):
    def one_more(original, session, runtime, job, max_running, *rest):
        return original(session, runtime, job, max_running + 1, *rest)

    rules = policy(kind={"max_running": 2})
    error = broken(scenario("1/second"), rules, MemoryJobs, "claim", one_more)
    assert "'caps'" in error and "makes 3 at once, and its kind allows 2" in error


@pytest.mark.parametrize("to", ["POST /work", "GET /plain"])
def test_one_slot_too_many_in_a_pool(broken, to):
    def one_more(original, session, runtime, slot, slots):
        return original(session, runtime, slot, slots + 1)

    rules = policy([Capacity(2, on=to)])
    error = broken(scenario("1/second", to=to), rules, Slots, "hold", one_more)
    assert "makes 3 at once, and its pool allows 2" in error


def test_a_process_that_ignores_max_jobs(broken):
    error = broken(scenario("1/second"), policy(max_jobs=2), Roster, "has_room", lambda *_: True)
    assert "max_jobs allows 2" in error


@pytest.mark.parametrize("refill", ["smooth", "window"])
@pytest.mark.parametrize(("period", "size"), [(60, 6), (55, 5)], ids=["larger", "faster"])
def test_a_bucket_that_gives_too_much(broken, refill, period, size):
    def generous(original, buckets, runtime, draws):
        [(limit, subject, rate, cost)] = draws
        larger = Rate(5, period, size, window=rate.window)
        return original(buckets, runtime, [(limit, subject, larger, cost)])

    rules = policy([Limit("5/minute", refill=refill)])
    played = scenario("1/second", duration=200, habits={"retries": 0})
    assert "no token left" in broken(played, rules, Buckets, "take", generous)


def test_a_refusal_that_is_ignored(broken):
    def allow(original, rate_limits, draws, decisions):
        return original(rate_limits, draws, [replace(it, allowed=True) for it in decisions])

    rules = policy([Limit("5/minute")])
    error = broken(scenario(seconds=0), rules, RateLimits, "_figures", allow)
    assert "'buckets'" in error and "refused a request, which got 200" in error


def test_a_limit_that_is_skipped(broken):
    def only_the_first(original, rate_limits, request, plan):
        return original(rate_limits, request, replace(plan, limits=plan.limits[:1]))

    rules = policy([Limit("99/minute"), Limit("5/minute", on="POST /work")])
    assert "without asking" in broken(scenario(), rules, RateLimits, "apply", only_the_first)


def test_a_wait_that_is_a_second_too_long(broken):
    def longer(original, *args, **kwargs):
        return original(*args, **kwargs) + 1

    error = broken(scenario(seconds=100), policy(), Preferences, "cut", longer)
    assert "'deadlines'" in error and "its wait is 75 s" in error


def test_a_request_that_is_never_answered(broken):
    def forever(original, waiter, run, *_):
        return run.runtime.wait(())

    assert "'deadlines'" in broken(scenario(), policy(), Waiter, "for_run", forever)


@pytest.mark.parametrize(
    ("answers", "how"), [(501, "keeps 501 answers"), (499, "now keeps 499, not 500")]
)
def test_an_account_that_keeps_one_answer_more_or_fewer_than_500(broken, answers, how):
    busy = scenario("1/second", seconds=0)
    error = broken(busy, policy(), *with_allowance(answers=answers))
    assert "'kept-answers'" in error and how in error


def test_an_account_that_keeps_too_many_bytes(broken):
    rules = policy(max_kept_bytes=10_000)
    error = broken(scenario(size=1000), rules, *with_allowance(size=11_000))
    assert "of 11000 bytes in all" in error


def test_an_eviction_that_is_not_reported(broken):
    def silent(original, *args):
        return original(*args) * 0

    error = broken(scenario(), policy(max_finished=5), JobTable, "finish", silent)
    assert "had not expired and was not evicted" in error


def test_a_store_that_never_evicts(broken):
    def generous(original, table, job, outcome, _, *times):
        return original(table, job, outcome, Allowance(), *times)

    error = broken(scenario(), policy(max_finished=5), JobTable, "finish", generous)
    assert "keeps 6 answers" in error


@pytest.mark.parametrize(
    ("keep", "remember", "how"),
    [
        (60.1, 59.9, "200 answered after its answer should be gone"),
        (59.9, 60.1, "lost an answer that had not expired"),
        (60, 60.1, "410 job_result_expired after it should be forgotten"),
        (60, 59.9, "404 job_not_found while it should be remembered"),
    ],
)
def test_a_lifetime_that_is_a_tenth_of_a_second_off(broken, keep, remember, how):
    def off(original, session, runtime, job, *args):
        return original(session, runtime, replace(job, keep=keep, remember=remember), *args)

    punctual = scenario(habits={"probes_expiry": True})
    assert how in broken(punctual, policy(kind=SHORT_LIVED), MemoryJobs, "claim", off)


def test_a_lease_that_is_not_renewed(broken):
    polling = scenario(seconds=60, habits={"wait": 0})
    error = broken(polling, policy(), Leases, "renew", lambda *_: None)
    assert "'expiry'" in error and "job_interrupted while its lease was good" in error


def test_a_lease_that_outlasts_a_crash(broken):
    def longer(original, session, runtime, jobs, lease):
        return original(session, runtime, jobs, lease * 2)

    crashing = scenario(seconds=60, habits={"wait": 0}, faults=Crash(100, 1, every=100))
    error = broken(crashing, policy(), MemoryJobs, "renew", longer)
    assert "202 running after its lease had ended" in error


@pytest.mark.parametrize(
    ("owner", "left"), [(MemoryJobs, "accounts in the store: 1"), (Buckets, "buckets: 1")]
)
def test_a_sweep_that_never_comes(broken, owner, left):
    error = broken(scenario(), policy([Limit("99/minute")]), owner, "_sweep", lambda *_: False)
    assert "'nothing-left'" in error and left in error


def test_a_slot_that_is_never_released(broken):
    async def keep(*_):
        pass

    error = broken(scenario(), policy([Capacity(500, on="/*")]), Pools, "release", keep)
    assert "'nothing-left'" in error and "pools with a slot held: 1" in error
