"""What the store protocol promises, one test for each promise."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test
from msgspec.structs import replace

from longrun.core.account_lru import Allowance
from longrun.core.claim import Admission
from longrun.core.job_state import State
from longrun.core.outcome import Blob, InBlob
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot, Verdict
from longrun.core.token_bucket import Rate
from longrun.stores.protocol import Store
from longrun.testing.conformance.driver import EPOCH, KEEP, LEASE, REMEMBER, Driver, new_claim
from longrun.testing.conformance.machine import SameAsMemory, walk_through_attempts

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
            first = it.start(new_claim(_KEY))
            assert it.found(new_claim(_KEY), cap=1, has_room=False).claim.id == first.id
            it.finish(first, b"\x00\xff")
            answer = it.found(new_claim(_KEY)).answer
            assert answer is not None
            assert (answer.status, answer.reason, answer.body) == (200, "Fine", b"\x00\xff")
            assert answer.headers == [(b"link", b"<\xff\0>"), (b"Link", b"<b>")]
            misuse = it.found(new_claim(_KEY, sameness="1"))
            assert (misuse.claim.id, misuse.answer) == (first.id, None)

    def test_a_step_sent_twice_acts_once(self, store: Store) -> None:
        with Driver(store, Allowance(answers=2)) as it:
            older, job = it.complete(new_claim()), it.start(new_claim(owner=""))
            it.start(job, cap=1)
            assert [it.finish(job, b"first"), it.finish(job, b"second")] == [0, 0]
            assert [it.body(older), it.body(job)] == [b"done", b"first"]
            assert [it.hold("a", size=1), it.hold("a", size=1)] == [True, True]

    def test_racing_claims_start_one_job_and_keep_to_the_cap(self, store: Store) -> None:
        with Driver(store, real_time=True) as it, ThreadPoolExecutor(16) as threads:
            same = list(threads.map(it.claim, [new_claim(_KEY, kind="same") for _ in range(48)]))
            assert same.count(Admission.STARTED) == 1
            assert len({job.claim.id for job in same if isinstance(job, Snapshot)}) == 1
            others = [new_claim(f"key-{number:04}") for number in range(48)]
            outcomes = list(threads.map(lambda job: it.claim(job, cap=3), others))
            assert outcomes.count(Admission.STARTED) == 3

    def test_a_refused_claim_leaves_its_key_free(self, store: Store) -> None:
        with Driver(store) as it:
            it.start(new_claim(owner=""))
            assert it.claim(new_claim(_KEY), cap=1, has_room=False) is Admission.ACCOUNT_FULL
            assert it.claim(new_claim(_KEY), has_room=False) is Admission.NO_ROOM
            it.start(new_claim(_KEY))

    def test_a_keyless_request_joins_only_its_own_running_twin(self, store: Store) -> None:
        with Driver(store) as it:
            first = it.start(new_claim(_KEY))
            assert it.found(new_claim(fingerprint="1")).claim.id == first.id
            for stranger in ({"owner": "b"}, {"twin": "1"}, {"kind": "other"}, {"owner": ""}):
                it.start(new_claim(**stranger))  # type: ignore[arg-type]
            it.start(new_claim(owner=""))
            it.finish(first)
            it.start(new_claim())

    def test_accounts_and_namespaces_see_nothing_of_each_other(self, store: Store) -> None:
        with Driver(store) as it, Driver(store) as neighbour:
            job = it.start(new_claim(_KEY))
            assert it.read(replace(job, account="other")) is None
            assert neighbour.read(job) is None
            it.start(new_claim(_KEY, account="{other}: ü"))
            assert (it.accounts(), neighbour.accounts()) == (["acme", "{other}: ü"], [])
            assert it.namespace in it.namespaces() and neighbour.namespace not in it.namespaces()
            neighbour.start(new_claim(_KEY))
            rate = Rate(1, 60, 1)
            assert [side.take(rate).allowed for side in (it, neighbour, it)] == [True, True, False]

    def test_a_key_is_freed_by_its_answer_or_by_withdrawal(self, store: Store) -> None:
        with Driver(store) as it:
            refused = it.start(new_claim(_KEY))
            it.finish(refused, b"later", State.FAILED, frees_key=True)
            withdrawn = it.start(new_claim(_KEY))
            it.withdraw(withdrawn)
            it.start(new_claim(_KEY), cap=1)
            assert (it.body(refused), it.read(withdrawn)) == (b"later", None)

    def test_a_claim_that_arrives_after_its_withdrawal_starts_nothing(self, store: Store) -> None:
        with Driver(store) as it:
            for job in (new_claim(_KEY), it.start(new_claim(_KEY))):
                it.withdraw(job)
                assert it.claim(job) is Admission.NO_ROOM
            it.start(new_claim(_KEY))

    def test_only_a_cancellable_job_is_told_to_stop(self, store: Store) -> None:
        with Driver(store) as it:
            for cancellable, verdict in [(True, Verdict.STOP), (False, Verdict.GO_ON)]:
                job = it.start(new_claim(twin="", cancellable=cancellable))
                it.request_stop(job)
                assert it.renew(job) is verdict

    def test_a_write_to_an_unknown_job_says_so(self, store: Store) -> None:
        with Driver(store) as it:
            job = new_claim()
            verdicts = {it.renew(job), it.finish(job), it.append(job, Blob.STEPS, 0, [b"a"])}
            assert (verdicts, it.read(job)) == ({Verdict.UNKNOWN}, None)

    def test_one_taker_gets_a_lapsed_job_and_its_last_attempt_is_fenced(self, store: Store) -> None:
        with Driver(store) as it:
            job = it.start(new_claim(_KEY, resume_within=60))
            it.start(new_claim(account="other"))
            it.append(job, Blob.STEPS, 0, [b"first"])
            assert (it.lapsed(), it.take_over(job, 1, "a")) == ({}, False)
            it.elapsed += LEASE
            assert (it.lapsed(), it.state(job)) == ({job.id: 1}, State.RUNNING)
            assert it.claim(new_claim("another"), cap=1) is Admission.ACCOUNT_FULL
            assert [it.take_over(job, 1, taker) for taker in "aba"] == [True, False, True]
            late = {it.renew(job), it.finish(job), it.append(job, Blob.STEPS, 1, [b"late"])}
            assert (late, it.pieces(job, Blob.STEPS), it.lapsed()) == (
                {Verdict.LOST},
                [b"first"],
                {},
            )
            it.renew(job, attempt=2, lease=0)
            assert it.lapsed() == {job.id: 2}
            it.elapsed += 60
            assert (it.lapsed(), it.state(job)) == ({}, State.INTERRUPTED)

    def test_a_request_comes_with_its_claim_and_goes_at_any_end(self, store: Store) -> None:
        with Driver(store) as it:
            answered, lapsed = jobs = [new_claim(twin="", resume_within=60) for _ in range(2)]
            for job in jobs:
                it.claim(job, request=b"sealed")
                it.append(job, Blob.STEPS, 0, [b"step"])
                assert it.pieces(job, Blob.REQUEST) == [b"sealed"]
            it.finish(answered)
            it.elapsed += LEASE + 60
            assert [it.pieces(job, Blob.REQUEST) for job in jobs] == [[], []]
            assert [it.pieces(job, Blob.STEPS) for job in (answered, lapsed)] == [[], [b"step"]]

    def test_only_a_late_result_is_taken_from_an_earlier_attempt(self, store: Store) -> None:
        with Driver(store) as it:
            job = new_claim(resume_within=60)
            assert {it.claim(job, attempt=3) for _ in range(2)} == {Admission.STARTED}
            assert it.append(job, Blob.LATE, 7, [b"late"], attempt=2) is Verdict.LOST
            assert it.pieces(job, Blob.LATE, 7) == [b"late"]
            assert [it.renew(job, attempt=n) for n in (1, 3)] == [Verdict.LOST, Verdict.GO_ON]

    def test_a_repeat_reopens_an_interrupted_job_within_the_cap(self, store: Store) -> None:
        with Driver(store) as it:
            job, plain = it.start(new_claim(_KEY, resume_within=60)), it.start(new_claim("plain"))
            it.append(job, Blob.STEPS, 0, [b"step"])
            for ended in (job, plain):
                it.finish(ended, state=State.INTERRUPTED)
            it.start(new_claim("other"))
            assert [it.take_over(job, 1, "a", cap) for cap in (0, 1, 2, 2)] == [0, 0, 1, 1]
            assert not it.take_over(plain, 1, "a", cap=9)
            for _ in range(8):  # Past the `keep` of its first end.
                it.elapsed += LEASE / 2
                it.renew(job, attempt=2)
            assert (it.state(job), it.pieces(job, Blob.STEPS)) == (State.RUNNING, [b"step"])
            assert it.claim(new_claim("one more"), cap=1) is Admission.ACCOUNT_FULL
            assert job.id in it.listed()

    def test_an_end_is_owed_until_its_own_outcome_has_been_told(self, store: Store) -> None:
        with Driver(store) as it:
            job, lapse = it.start(new_claim(has_on_end=True)), State.INTERRUPTED
            assert (it.lapsed(), it.put_off_end(job, State.RUNNING, None)) == ({}, False)
            it.elapsed += LEASE
            assert it.lapsed() == {job.id: 1}
            assert [it.put_off_end(job, lapse, 5, if_due=True) for _ in range(2)] == [True, False]
            assert (it.lapsed(), it.put_off_end(job, lapse, None), it.lapsed()) == ({}, True, {})
            it.finish(job)
            assert (it.put_off_end(job, lapse, None), it.lapsed()) == (False, {})
            it.elapsed += KEEP
            assert it.lapsed() == {job.id: 1}
            assert (it.put_off_end(job, State.COMPLETED, None), it.lapsed()) == (True, {})

    def test_an_answer_expires_and_then_its_key_is_forgotten(self, store: Store) -> None:
        with Driver(store) as it:
            job = it.complete(new_claim(_KEY))
            it.elapsed = KEEP - 0.5
            assert it.body(job) == b"done"
            it.elapsed = KEEP
            assert (it.state(job), it.body(job), it.listed()) == (State.EXPIRED, None, [])
            it.elapsed = KEEP + REMEMBER - 0.5
            assert it.found(new_claim(_KEY)).claim.id == job.id
            it.elapsed = KEEP + REMEMBER
            assert it.read(job) is None
            it.start(new_claim(_KEY))

    def test_a_lapsed_lease_frees_the_slot_once_and_a_late_answer_wins(self, store: Store) -> None:
        with Driver(store) as it:
            paused = it.start(new_claim(_KEY))
            it.elapsed += LEASE - 1
            it.renew(paused)
            it.elapsed += LEASE - 1
            assert it.claim(new_claim("key-early"), cap=1) is Admission.ACCOUNT_FULL
            it.elapsed += 1
            it.start(new_claim("key-in-time"), cap=1)
            it.renew(paused)
            assert it.found(new_claim(_KEY)).state is State.INTERRUPTED
            it.finish(paused)
            assert it.body(paused) == b"done"
            assert it.claim(new_claim("key-one-more"), cap=1) is Admission.ACCOUNT_FULL

    def test_a_job_that_lapsed_but_lives_can_answer_however_late(self, store: Store) -> None:
        with Driver(store) as it:
            job = it.start(new_claim(_KEY))
            it.elapsed += LEASE
            for _ in range(20):
                assert it.found(new_claim(_KEY)).state is State.INTERRUPTED
                it.renew(job)
                it.elapsed += KEEP / 4
            it.finish(job)
            assert (it.body(job), it.listed()) == (b"done", [job.id])

    def test_one_answer_too_many_evicts_the_least_recently_used(self, store: Store) -> None:
        for refresh_on_use in (True, False):
            with Driver(store, Allowance(answers=2, refresh_on_use=refresh_on_use)) as it:
                first, second = it.complete(new_claim()), it.complete(new_claim())
                it.read(first)
                assert it.finish(it.start(new_claim())) == 1
                gone, kept = (second, first) if refresh_on_use else (first, second)
                assert (it.state(gone), it.state(kept)) == (State.EXPIRED, State.COMPLETED)

    def test_a_large_body_comes_back_from_any_piece_and_counts_in_full(self, store: Store) -> None:
        pieces, size = [os.urandom(1 << 20), os.urandom(1 << 20), b"end"], InBlob((2 << 20) + 3)
        with Driver(store, Allowance(size=3_000_000)) as it:
            first = it.start(new_claim())
            it.append(first, Blob.REQUEST, 0, [b"sealed"])
            it.append(first, Blob.ANSWER, 0, pieces[:2])
            it.append(first, Blob.ANSWER, 2, pieces[2:])
            it.finish(first, size)
            assert (it.body(first), it.pieces(first, Blob.REQUEST)) == (size, [])
            assert it.pieces(first, Blob.ANSWER) == pieces
            assert it.pieces(first, Blob.ANSWER, 1, most=1) == pieces[1:2]
            it.finish(it.start(new_claim()), size)
            assert (it.state(first), it.pieces(first, Blob.ANSWER)) == (State.EXPIRED, [])

    def test_a_list_pages_from_the_newest(self, store: Store) -> None:
        with Driver(store) as it:
            ids = [it.complete(new_claim(owner="ab"[number % 2])).id for number in range(7)]
            assert it.listed() == ids[::-1]
            assert it.listed(owner="b") == ids[1::2][::-1]

    def test_another_session_hears_of_a_stop_a_piece_and_an_end(self, store: Store) -> None:
        with (
            Driver(store, real_time=True) as owner,
            Driver(store, namespace=owner.namespace, real_time=True) as other,
        ):
            job, news = owner.start(new_claim()), threading.Semaphore(0)
            owner.session.news.watch(job.id, news.release)
            other.request_stop(job)
            assert news.acquire(timeout=10)
            assert owner.renew(job, b"[1,2,null,null]") is Verdict.STOP
            owner.session.news.unwatch(job.id, news.release)

            news = threading.Semaphore(0)
            other.session.news.watch(job.id, news.release)
            assert other.found(new_claim()).progress == b"[1,2,null,null]"
            assert other.state(job) is State.RUNNING
            for step in list[Callable[[], object]](
                (
                    lambda: owner.append(job, Blob.ANSWER, 0, [b"a"]),
                    lambda: owner.finish(job),
                )
            ):
                while news.acquire(timeout=0.2):  # Needless calls are allowed.
                    pass
                step()
                assert news.acquire(timeout=10)
            other.session.news.unwatch(job.id, news.release)

    def test_a_bucket_refills_and_survives_a_clock_that_steps_back(self, store: Store) -> None:
        with Driver(store) as it:
            rate = Rate(2, 60, 2)
            assert [it.take(rate).remaining for _ in range(2)] == [1, 0]
            assert (it.take(rate).retry_after, it.take(rate, "other").allowed) == (30, True)
            it.elapsed -= 3600
            assert not it.take(rate).allowed
            it.elapsed += 30
            assert it.take(rate).allowed

    def test_draws_stop_at_the_first_refusal(self, store: Store) -> None:
        with Driver(store) as it:
            broad, tight, last = rates = [Rate(9, 60, 9), Rate(1, 60, 1), Rate(5, 60, 5)]
            assert [decision.remaining for decision in it.take_all(rates)] == [8, 0, 4]
            assert [decision.allowed for decision in it.take_all(rates)] == [True, False]
            assert [it.take(rate).remaining for rate in (broad, tight, last)] == [6, 0, 3]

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

    def test_an_abandoned_job_ends_now_and_takes_no_more_writes(self, store: Store) -> None:
        with Driver(store) as it:
            job = it.start(new_claim(_KEY, resume_within=60, has_on_end=True))
            it.abandon(job, attempt=2)
            assert it.state(job) is State.RUNNING
            it.abandon(job, note=b"first")
            it.abandon(job, note=b"second")
            assert it.pieces(job, Blob.NOTES, 1) == [b"first"]
            assert it.lapsed() == {job.id: 2}  # For its `on_end`.
            it.start(new_claim(owner=""), cap=1)
            writes = [it.renew(job), it.finish(job), it.append(job, Blob.LATE, 0, [b"late"])]
            assert writes == [Verdict.LOST] * 3 and it.pieces(job, Blob.LATE) == []
            assert not it.take_over(job, 2, "a repeat", cap=9)
            assert it.found(new_claim(_KEY)).state is State.INTERRUPTED

    def test_origin_and_notes_last_as_the_answer_does(self, store: Store) -> None:
        with Driver(store) as it:
            job = it.start(new_claim(origin="\0hère\0"))
            it.finish(job, note=b"with the outcome")
            assert it.pieces(job, Blob.NOTES) == [b"with the outcome"]
            it.elapsed += KEEP - 1
            it.append(job, Blob.NOTES, 0, [b"after it"])
            assert it.pieces(job, Blob.NOTES) == [b"after it"]
            assert [found.claim.origin for found in it.search(Query(job.id))] == [job.origin]
            it.elapsed += 1
            assert [found.claim.origin for found in it.search(Query(job.id))] == [""]
            assert it.pieces(job, Blob.NOTES) == []

    def test_a_search_spans_accounts_and_counts_as_no_use(self, store: Store) -> None:
        with Driver(store, Allowance(answers=2)) as it, Driver(store) as neighbour:

            def found(**query: Any) -> list[str]:
                return [job.claim.id for job in it.search(Query(**query))]

            assert found() == []
            neighbour.complete(new_claim(_KEY))
            jobs = []
            for account, kind, key in [
                ("a", "x", _KEY),
                ("b", "y", f"user {_KEY}"),
                ("a", "y", ""),
            ]:
                jobs.append(it.complete(new_claim(key, account=account, kind=kind)).id)
                it.elapsed += 1
            first, second, third = jobs
            running = it.start(new_claim(f"x{_KEY}", account="c", kind="x")).id
            assert found() == [running, third, second, first]
            assert found(kind="x") == [running, first]
            assert found(account="a") == [third, first]
            assert found(since=EPOCH + 1, before=(EPOCH + 3, "")) == [third, second]
            assert found(key=_KEY) == [second, first]
            assert found(key=_KEY, account="a") == found(id=first) == [first]

            it.complete(new_claim(account="a", kind="z"))
            assert found(kind="x") == [running]
            assert found(key=_KEY, states=(State.EXPIRED,)) == found(id=first) == [first]
            it.elapsed += LEASE
            assert found(states=(State.INTERRUPTED,)) == [running]
            it.elapsed += KEEP + REMEMBER
            assert found() == found(key=_KEY) == found(id=first) == []

    def test_random_attempts_give_what_the_memory_store_gives(self, store: Store) -> None:
        for seed in range(6):
            walk_through_attempts(store, seed)

    def test_random_steps_give_what_the_memory_store_gives(self, store: Store) -> None:
        run_state_machine_as_test(
            cast(Any, lambda: SameAsMemory(store)), settings=self.machine_settings
        )
