"""What the store protocol promises, one test for each promise."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test
from msgspec.structs import replace

from longrun.core.account_lru import Allowance
from longrun.core.job_state import State
from longrun.core.record import Record
from longrun.core.token_bucket import Rate
from longrun.stores.protocol import Refusal, Store
from longrun.testing.conformance.driver import KEEP, LEASE, REMEMBER, Driver, new_job
from longrun.testing.conformance.machine import SameAsMemory

_KEY = "order-2027"


class StoreConformance:
    """Each test works in a namespace of its own, so the store need not be empty."""

    machine_settings = settings(
        max_examples=60,
        stateful_step_count=60,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )

    def test_a_key_finds_its_job_and_then_its_answer(self, store: Store) -> None:
        with Driver(store) as it:
            first = it.start(new_job(_KEY))
            assert it.claimed(new_job(_KEY), cap=1, may_start=False).id == first.id
            it.finish(first, b"\x00\xff")
            answer = it.claimed(new_job(_KEY)).answer
            assert answer is not None
            assert (answer.status, answer.reason, answer.body[:]) == (200, "Fine", b"\x00\xff")
            assert answer.headers == [(b"link", b"<\xff>"), (b"Link", b"<b>")]
            misuse = it.claimed(new_job(_KEY, request="1"))
            assert (misuse.id, misuse.answer) == (first.id, None)

    def test_a_step_sent_twice_acts_once(self, store: Store) -> None:
        with Driver(store, Allowance(answers=2)) as it:
            older, job = it.complete(new_job()), it.start(new_job(credential=""))
            assert it.claimed(job, cap=1).id == job.id
            assert [it.finish(job, b"first"), it.finish(job, b"second")] == [0, 0]
            assert [it.body(older), it.body(job)] == [b"done", b"first"]
            assert [it.hold("a", slots=1), it.hold("a", slots=1)] == [True, True]

    def test_racing_claims_start_one_job_and_keep_to_the_cap(self, store: Store) -> None:
        with Driver(store, real_time=True) as it, ThreadPoolExecutor(16) as threads:
            same = threads.map(it.claimed, [new_job(_KEY, kind="same") for _ in range(48)])
            assert len({job.id for job in same}) == 1
            others = [new_job(f"key-{number:04}") for number in range(48)]
            outcomes = list(threads.map(lambda job: it.claim(job, cap=3), others))
            assert sum(isinstance(outcome, Record) for outcome in outcomes) == 3

    def test_a_refused_claim_leaves_its_key_free(self, store: Store) -> None:
        with Driver(store) as it:
            it.start(new_job(credential=""))
            assert it.claim(new_job(_KEY), cap=1, may_start=False) is Refusal.ACCOUNT_FULL
            assert it.claim(new_job(_KEY), may_start=False) is Refusal.NO_ROOM
            it.start(new_job(_KEY))

    def test_a_keyless_request_joins_only_its_own_running_twin(self, store: Store) -> None:
        with Driver(store) as it:
            first = it.start(new_job(_KEY))
            assert it.claimed(new_job()).id == first.id
            for stranger in (new_job(credential="b"), new_job(request="1"), new_job(credential="")):
                it.start(stranger)
            it.start(new_job(credential=""))
            it.finish(first)
            it.start(new_job())

    def test_accounts_and_namespaces_see_nothing_of_each_other(self, store: Store) -> None:
        with Driver(store) as it, Driver(store) as neighbour:
            job = it.start(new_job(_KEY))
            assert it.read(replace(job, account="other")) is None
            assert neighbour.read(job) is None
            it.start(new_job(_KEY, account="{other}: ü"))
            assert (it.accounts(), neighbour.accounts()) == (["acme", "{other}: ü"], [])
            neighbour.start(new_job(_KEY))
            rate = Rate(1, 60, 1)
            assert [side.take(rate).allowed for side in (it, neighbour, it)] == [True, True, False]

    def test_a_key_is_freed_by_its_answer_or_by_withdrawal(self, store: Store) -> None:
        with Driver(store) as it:
            refused = it.start(new_job(_KEY))
            it.finish(refused, b"later", State.FAILED, frees_key=True)
            withdrawn = it.start(new_job(_KEY))
            it.withdraw(withdrawn)
            assert it.claimed(new_job(_KEY), cap=1).id not in (refused.id, withdrawn.id)
            assert (it.body(refused), it.read(withdrawn)) == (b"later", None)

    def test_an_answer_expires_and_then_its_key_is_forgotten(self, store: Store) -> None:
        with Driver(store) as it:
            job = it.complete(new_job(_KEY))
            it.elapsed = KEEP - 0.5
            assert it.body(job) == b"done"
            it.elapsed = KEEP
            assert (it.state(job), it.body(job), it.listed()) == (State.EXPIRED, None, [])
            it.elapsed = KEEP + REMEMBER - 0.5
            assert it.claimed(new_job(_KEY)).id == job.id
            it.elapsed = KEEP + REMEMBER
            assert it.read(job) is None
            it.start(new_job(_KEY))

    def test_a_lapsed_lease_frees_the_slot_once_and_a_late_answer_wins(self, store: Store) -> None:
        with Driver(store) as it:
            paused = it.start(new_job(_KEY))
            it.elapsed += LEASE - 1
            it.renew(paused)
            it.elapsed += LEASE - 1
            assert it.claim(new_job("key-early"), cap=1) is Refusal.ACCOUNT_FULL
            it.elapsed += 1
            it.claimed(new_job("key-in-time"), cap=1)
            it.renew(paused)
            assert it.claimed(new_job(_KEY)).state is State.INTERRUPTED
            it.finish(paused)
            assert it.body(paused) == b"done"
            assert it.claim(new_job("key-one-more"), cap=1) is Refusal.ACCOUNT_FULL

    def test_a_job_that_lapsed_but_lives_can_answer_however_late(self, store: Store) -> None:
        with Driver(store) as it:
            job = it.start(new_job(_KEY))
            it.elapsed += LEASE
            for _ in range(20):
                assert it.claimed(new_job(_KEY)).state is State.INTERRUPTED
                it.renew(job)
                it.elapsed += KEEP / 4
            it.finish(job)
            assert (it.body(job), it.listed()) == (b"done", [job.id])

    def test_one_answer_too_many_evicts_the_least_recently_used(self, store: Store) -> None:
        for refresh_on_use in (True, False):
            with Driver(store, Allowance(answers=2, refresh_on_use=refresh_on_use)) as it:
                first, second = it.complete(new_job()), it.complete(new_job())
                it.read(first)
                assert it.finish(it.start(new_job())) == 1
                gone, kept = (second, first) if refresh_on_use else (first, second)
                assert (it.state(gone), it.state(kept)) == (State.EXPIRED, State.COMPLETED)

    def test_a_large_body_comes_back_whole_and_counts_in_full(self, store: Store) -> None:
        body = os.urandom(2_500_000)
        with Driver(store, Allowance(size=3_000_000)) as it:
            first = it.complete(new_job(), body)
            assert it.body(first) == body
            it.complete(new_job(), body)
            assert it.state(first) is State.EXPIRED

    def test_a_list_pages_from_the_newest(self, store: Store) -> None:
        with Driver(store) as it:
            ids = [it.complete(new_job(credential="ab"[number % 2])).id for number in range(7)]
            assert it.listed() == ids[::-1]
            assert it.listed(credential="b") == ids[1::2][::-1]

    def test_another_session_hears_of_a_stop_and_of_an_end(self, store: Store) -> None:
        with (
            Driver(store, real_time=True) as owner,
            Driver(store, namespace=owner.namespace, real_time=True) as other,
        ):
            job, news = owner.start(new_job()), threading.Semaphore(0)
            owner.session.watch(job.id, news.release)
            other.request_stop(job)
            assert news.acquire(timeout=10)
            assert owner.renew(job, b"[1,2,null,null]")
            owner.session.unwatch(job.id, news.release)

            news = threading.Semaphore(0)
            other.session.watch(job.id, news.release)
            assert other.claimed(job).progress == b"[1,2,null,null]"
            assert other.state(job) is State.RUNNING
            while news.acquire(timeout=0.2):  # Needless calls are allowed.
                pass
            owner.finish(job, state=State.CANCELLED)
            assert news.acquire(timeout=10)
            other.session.unwatch(job.id, news.release)

    def test_a_bucket_refills_and_survives_a_clock_that_steps_back(self, store: Store) -> None:
        with Driver(store) as it:
            rate = Rate(2, 60, 2)
            assert [it.take(rate).remaining for _ in range(2)] == [1, 0]
            assert (it.take(rate).retry_after, it.take(rate, "other").allowed) == (30, True)
            it.elapsed -= 3600
            assert not it.take(rate).allowed
            it.elapsed += 30
            assert it.take(rate).allowed

    def test_a_pool_takes_back_slots_that_are_released_or_lapse(self, store: Store) -> None:
        with Driver(store) as it:
            assert [it.hold(holder) for holder in "abc"] == [True, True, False]
            it.release("a")
            assert it.hold("c")
            it.elapsed += LEASE - 1
            it.renew_slot("c")
            it.renew_slot("a")
            it.elapsed += 1
            assert [it.hold(holder) for holder in "de"] == [True, False]

    def test_random_steps_give_what_the_memory_store_gives(self, store: Store) -> None:
        run_state_machine_as_test(
            cast(Any, lambda: SameAsMemory(store)), settings=self.machine_settings
        )
