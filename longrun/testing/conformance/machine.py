"""Random steps on a store and on the memory store, which runs the core's own rules."""

import random
from collections.abc import Callable
from typing import Any, TypeVar

from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, multiple, rule
from msgspec.structs import replace

from longrun.core.account_lru import Allowance
from longrun.core.claim import STARTED, Claim
from longrun.core.job_state import STATUS_OF, TRANSITIONS, State
from longrun.core.outcome import Blob, InBlob
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot
from longrun.core.token_bucket import Rate
from longrun.stores.memory import MemoryStore
from longrun.stores.protocol import Store
from longrun.testing.conformance.driver import EPOCH, LEASE, Driver, new_claim

T = TypeVar("T")


def _mostly(usual: T, *others: T) -> st.SearchStrategy[T]:
    """Claims must often be alike, or none would ever meet another."""
    return st.sampled_from([usual, usual, usual, *others])


_ACCOUNTS = _mostly("acme", "{other} ü\0'")
_ATTEMPTS = _mostly(1, 2)
_HOLDERS = st.sampled_from("abcd")
_PROGRESS = st.sampled_from([b"", b"[1,9,null,null]", '[2,9,"ü",null]'.encode()])
_ENDS = [state for state in TRANSITIONS[State.RUNNING] if state is not State.FORGOTTEN]
_RATES = [Rate(5, 60, 5), Rate(7, 3, 2), Rate(3, 20, 3, window=True), Rate(10**9, 1, 10**9)]

# One for each field of a claim but its id.
FIELDS: dict[str, st.SearchStrategy[Any]] = {
    "account": _ACCOUNTS,
    "kind": _mostly("export", "import {x}*"),
    "route": _mostly("POST /exports", ""),
    "owner": _mostly("a", "u", ""),
    "key": _mostly("", "1", "order:2", "u {*}'\\\""),
    "fingerprint": _mostly("0", "1"),
    "sameness": _mostly("0", "1", ""),
    "twin": _mostly("0", "1", ""),
    "cancellable": st.booleans(),
    "keep": st.sampled_from([10.0, 100.0]),
    "remember": _mostly(200.0, 0.0),
    "resume_within": _mostly(0.0, 60.0, 60.0),
    "has_on_end": st.booleans(),
    "origin": st.sampled_from(["", "\0web-1:7\0POST\0\0/ü\\n"]),
}
_QUERIES = st.builds(
    Query,
    id=st.just(""),
    key=_mostly("", "1", "order:2", "2", "{*}'\\\""),
    account=_mostly("", "acme"),
    kind=_mostly("", "export", "import {x}*"),
    states=_mostly(tuple(STATUS_OF), (State.RUNNING,), (State.INTERRUPTED, State.EXPIRED)),
    since=_mostly(0.0, EPOCH + 0.5, EPOCH + 30.0),
    before=_mostly((1e10, ""), (EPOCH + 30.0, "")),
)


class SameAsMemory(RuleBasedStateMachine):
    jobs: Bundle[Claim] = Bundle("jobs")

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._stores = [store, MemoryStore()]
        self._drivers: list[Driver] = []
        self._started: list[Claim] = []

    def teardown(self) -> None:
        try:
            if self._drivers:
                self.search(Query())
            for job in self._started:
                self.read(job)
                for blob in Blob:
                    self.read_blob(job, blob, 0)
        finally:
            for driver in self._drivers:
                driver.session.close()

    def _agree(self, step: Callable[[Driver], T]) -> T:
        # Each store numbers its list in its own way, and only a search need bring an origin.
        got, expected = (
            replace(it, position=0, claim=replace(it.claim, origin=""))
            if isinstance(it, Snapshot)
            else it
            for it in map(step, self._drivers)
        )
        assert got == expected, f"the store gave\n{got}\nwhere the memory store gave\n{expected}"
        return got

    @initialize(lru=st.booleans())
    def open(self, lru: bool) -> None:
        self._drivers = [Driver(store, Allowance(3, 100, lru)) for store in self._stores]

    @rule(seconds=st.sampled_from([0.5, 0.5, 4, 12, 29.5, 30, 70, 200]))
    def pass_time(self, seconds: float) -> None:
        if self._drivers[0].elapsed + seconds < 800:  # While a withdrawal is sure to be known.
            for driver in self._drivers:
                driver.elapsed += seconds

    @rule(
        target=jobs,
        job=st.builds(new_claim, **FIELDS),
        has_room=_mostly(True, False),
        size=st.none() | st.integers(0, 60),
        frees_key=_mostly(False, True),
        request=st.sampled_from([b"", b"\0sealed"]),
        attempt=st.sampled_from([1] * 9 + [2]),
    )
    def claim(
        self,
        job: Claim,
        has_room: bool,
        size: int | None,
        frees_key: bool,
        request: bytes,
        attempt: int,
    ) -> Any:
        if self._agree(lambda it: it.claim(job, 3, has_room, request, attempt)) is not STARTED:
            return multiple()
        self._started.append(job)
        if size is not None:
            self._agree(lambda it: it.finish(job, b"\xff" * size, frees_key=frees_key))
        return job

    @rule(job=jobs)
    def claim_again(self, job: Claim) -> None:
        self._agree(lambda it: it.claim(job, 3))

    @rule(
        job=jobs,
        body=st.integers(0, 60).map(lambda size: b"\0" * size) | st.just(InBlob(40)),
        state=st.sampled_from(_ENDS),
        frees_key=st.booleans(),
        attempt=_ATTEMPTS,
        progress=_PROGRESS,
        note=st.sampled_from([b"", b"\0note\xff"]),
    )
    def finish(self, job: Claim, **outcome: Any) -> None:
        self._agree(lambda it: it.finish(job, **outcome))

    @rule(job=jobs)
    def read(self, job: Claim) -> None:
        self.find(job)

    def find(self, job: Claim) -> Snapshot | None:
        return self._agree(lambda it: it.read(job))

    @rule(job=jobs, progress=_PROGRESS, attempt=_ATTEMPTS, lease=_mostly(LEASE, 0.0))
    def renew(self, job: Claim, progress: bytes, attempt: int, lease: float) -> None:
        self.read(job)  # Stores may differ in which steps see a lapse.
        self._agree(lambda it: it.renew(job, progress, attempt, lease))

    @rule(job=jobs, attempt=_ATTEMPTS, taker=_HOLDERS, cap=st.sampled_from([0, 1, 3]))
    def take_over(self, job: Claim, attempt: int, taker: str, cap: int) -> None:
        self._agree(Driver.lapsed)
        self._agree(lambda it: it.take_over(job, attempt, taker, cap))

    @rule(
        job=jobs,
        state=st.none() | st.sampled_from(_ENDS),
        seconds=st.sampled_from([None, 4.0, 70.0]),
        if_due=st.booleans(),
        attempt=_ATTEMPTS,
    )
    def put_off_end(self, job: Claim, state: State | None, **terms: Any) -> None:
        told = state or self._agree(lambda it: it.state(job))
        self._agree(lambda it: it.put_off_end(job, told, **terms))
        self._agree(Driver.lapsed)

    @rule(job=jobs, blob=st.sampled_from(Blob), offset=st.integers(0, 2), attempt=_ATTEMPTS)
    def append(self, job: Claim, blob: Blob, offset: int, attempt: int) -> None:
        self._agree(lambda it: it.append(job, blob, offset, [b"\0%d" % attempt, b""], attempt))

    @rule(job=jobs, blob=st.sampled_from(Blob), offset=st.integers(0, 2))
    def read_blob(self, job: Claim, blob: Blob, offset: int) -> None:
        self._agree(lambda it: it.pieces(job, blob, offset, 3))

    @rule(job=jobs)
    def request_stop(self, job: Claim) -> None:
        self._agree(lambda it: it.request_stop(job))
        self.renew(job, b"", 1, LEASE)

    @rule(job=jobs, attempt=_ATTEMPTS)
    def abandon(self, job: Claim, attempt: int) -> None:
        self._agree(lambda it: it.abandon(job, attempt))
        self.read(job)
        self._agree(Driver.lapsed)

    @rule(query=_QUERIES)
    def search(self, query: Query) -> None:
        for job in self._started:  # Stores may differ in which steps see a lapse.
            self._agree(lambda it, job=job: it.pieces(job, Blob.NOTES))  # type: ignore[misc]
        self._agree(lambda it: [replace(job, position=0) for job in it.search(query)])

    @rule(job=jobs, query=_QUERIES)
    def search_by_id(self, job: Claim, query: Query) -> None:
        self.search(Query(job.id))
        self.search(replace(query, id=job.id))

    @rule(job=jobs)
    def withdraw(self, job: Claim) -> None:
        self._agree(lambda it: it.withdraw(job))

    @rule(account=_ACCOUNTS, owner=st.sampled_from([None, "a"]))
    def list_jobs(self, account: str, owner: str | None) -> None:
        self._agree(lambda it: it.listed(account, owner))

    @rule(
        rates=st.lists(st.sampled_from(_RATES), min_size=1, max_size=3, unique=True),
        cost=st.integers(1, 2),
        times=st.integers(1, 4),
    )
    def take(self, rates: list[Rate], cost: int, times: int) -> None:
        for _ in range(times):
            self._agree(lambda it: it.take_all(rates, cost=cost))

    @rule(holder=_HOLDERS, release=_HOLDERS)
    def use_pool(self, holder: str, release: str) -> None:
        self._agree(lambda it: it.hold(holder))
        self._agree(lambda it: it.release(release))


def walk_through_attempts(store: Store, seed: int) -> None:
    """The machine's steps on a few resumable jobs, which it would seldom take this far."""
    machine, dice = SameAsMemory(store), random.Random(seed)
    pick, ends = dice.choice, [State.INTERRUPTED] * 5 + [State.COMPLETED]
    machine.open(True)
    jobs = [new_claim(key, twin="", resume_within=60, has_on_end=True) for key in ("", "1", "2")]
    try:
        for job in jobs:
            machine.claim(job, True, None, False, b"sealed", 1)
        for _ in range(60):
            job = pick(jobs)
            found = machine.find(job)
            attempt = max(1, (found.attempt if found else 1) - pick([0, 0, 0, 1]))
            match dice.randrange(9):
                case 0:
                    machine.pass_time(pick([4, 12, 30, 70]))
                case 1:
                    machine.finish(job, state=pick(ends), attempt=attempt)
                case 2:
                    machine.renew(job, b"[1,9,null,null]", attempt, pick([LEASE, 0.0]))
                case 3:
                    machine.append(job, pick(list(Blob)), 0, attempt)
                case 4 | 5:
                    machine.take_over(job, attempt, pick("ab"), pick([0, 1, 3]))
                case 6 if dice.random() < 0.2:
                    machine.abandon(job, attempt)
                case 6:
                    machine.search(Query())
                case _:
                    seconds, if_due = pick([None, 4.0, 70.0]), pick([True, False])
                    machine.put_off_end(job, None, seconds=seconds, if_due=if_due, attempt=attempt)
        machine.list_jobs("acme", None)
    finally:
        machine.teardown()
