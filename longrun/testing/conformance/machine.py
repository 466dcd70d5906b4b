"""Random steps on a store and on the memory store, which must give the same results."""

from collections.abc import Callable
from typing import Any, TypeVar

from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, multiple, rule
from msgspec.structs import replace

from longrun.core.account_lru import Allowance
from longrun.core.job_state import TRANSITIONS, State
from longrun.core.record import Record
from longrun.core.token_bucket import Rate
from longrun.stores.memory import MemoryStore
from longrun.stores.protocol import Store
from longrun.testing.conformance.driver import Driver, new_job

T = TypeVar("T")

_ACCOUNTS = st.sampled_from(["acme", "acme", "acme", "{other} ü"])
_HOLDERS = st.sampled_from("abcd")
_ENDS = [state for state in TRANSITIONS[State.RUNNING] if state is not State.FORGOTTEN]
_RATES = [Rate(5, 60, 5), Rate(7, 3, 2), Rate(3, 20, 3, window=True), Rate(10**9, 1, 10**9)]


class SameAsMemory(RuleBasedStateMachine):
    jobs: Bundle[Record] = Bundle("jobs")

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._stores = [store, MemoryStore()]
        self._drivers: list[Driver] = []
        self._started: list[Record] = []
        self._withdrawn: set[str] = set()

    def teardown(self) -> None:
        for job in self._started:
            self.read(job)
        for driver in self._drivers:
            driver.session.close()

    def _agree(self, step: Callable[[Driver], T]) -> T:
        # Each store numbers its list in its own way.
        got, expected = (
            replace(it, position=0) if isinstance(it, Record) else it
            for it in map(step, self._drivers)
        )
        assert got == expected, f"the store gave\n{got}\nwhere the memory store gave\n{expected}"
        return got

    @initialize(lru=st.booleans())
    def open(self, lru: bool) -> None:
        self._drivers = [Driver(store, Allowance(3, 100, lru)) for store in self._stores]

    @rule(seconds=st.sampled_from([0.5, 0.5, 4, 12, 29.5, 30, 70, 200]))
    def pass_time(self, seconds: float) -> None:
        for driver in self._drivers:
            driver.elapsed += seconds

    @rule(
        target=jobs,
        job=st.builds(
            new_job,
            st.sampled_from(["", "", "key-one-1", "key-two-2", "key-three"]),
            account=_ACCOUNTS,
            credential=st.sampled_from(["a", "b", ""]),
            request=st.sampled_from("0001"),
            keep=st.sampled_from([10.0, 100.0]),
        ),
        may_start=st.sampled_from([True, True, True, False]),
        size=st.none() | st.integers(0, 60),
    )
    def claim(self, job: Record, may_start: bool, size: int | None) -> Any:
        found = self._agree(lambda it: it.claim(job, 3, may_start))
        if not isinstance(found, Record) or found.id != job.id:
            return multiple()
        self._started.append(job)
        if size is not None:
            self.finish(job, State.COMPLETED, size, False)
        return job

    @rule(job=jobs)
    def claim_again(self, job: Record) -> None:
        if job.id not in self._withdrawn:
            self._agree(lambda it: it.claim(job, 3))

    @rule(job=jobs, state=st.sampled_from(_ENDS), size=st.integers(0, 60), frees_key=st.booleans())
    def finish(self, job: Record, state: State, size: int, frees_key: bool) -> None:
        self._agree(lambda it: it.finish(job, b"\xff" * size, state, frees_key))

    @rule(job=jobs)
    def read(self, job: Record) -> None:
        self._agree(lambda it: it.read(job))

    @rule(job=jobs, done=st.integers(0, 9))
    def renew(self, job: Record, done: int) -> None:
        self.read(job)  # A store may renew a lapsed lease until somebody has seen the lapse.
        self._agree(lambda it: it.renew(job, b"[%d,9,null,null]" % done))

    @rule(job=jobs)
    def request_stop(self, job: Record) -> None:
        self._agree(lambda it: it.request_stop(job))

    @rule(job=jobs)
    def withdraw(self, job: Record) -> None:
        self._withdrawn.add(job.id)
        self._agree(lambda it: it.withdraw(job))

    @rule(account=_ACCOUNTS, credential=st.sampled_from([None, "a"]))
    def list_jobs(self, account: str, credential: str | None) -> None:
        self._agree(lambda it: it.listed(account, credential))

    @rule(number=st.integers(0, len(_RATES) - 1), cost=st.integers(1, 2), times=st.integers(1, 4))
    def take(self, number: int, cost: int, times: int) -> None:
        for _ in range(times):
            self._agree(lambda it: it.take(_RATES[number], cost=cost, limit=str(number)))

    @rule(holder=_HOLDERS, release=_HOLDERS)
    def use_pool(self, holder: str, release: str) -> None:
        self._agree(lambda it: it.hold(holder))
        self._agree(lambda it: it.release(release))
