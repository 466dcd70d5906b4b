import pytest
from hypothesis import Phase, settings
from msgspec.structs import replace

from longrun.stores import Claim, MemoryStore, open_store
from longrun.testing.conformance import StoreConformance
from longrun.testing.conformance.machine import FIELDS


class TestEveryStore(StoreConformance):
    @pytest.fixture(params=["memory", "sqlite", "redis", "cluster", "postgres"])
    def store(self, request):
        return open_store(request.getfixturevalue(f"{request.param}_url"))


class NeverFreesKeys:
    def __init__(self, jobs):
        self._jobs = jobs

    def __getattr__(self, name):
        return getattr(self._jobs, name)

    def finish(self, runtime, claim, attempt, outcome):
        return self._jobs.finish(runtime, claim, attempt, replace(outcome, frees_key=False))


class FaultyStore(MemoryStore):
    def open(self, terms):
        session = super().open(terms)
        return replace(session, jobs=NeverFreesKeys(session.jobs))


def test_the_machine_varies_every_field_of_a_claim():
    assert {"id", *FIELDS} == set(Claim.__struct_fields__)


def test_the_suite_fails_a_faulty_store():
    suite = StoreConformance()
    suite.machine_settings = settings(
        suite.machine_settings, phases=[Phase.generate], report_multiple_bugs=False
    )
    with pytest.raises(AssertionError, match="earlier job"):
        suite.test_a_key_is_freed_by_its_answer_or_by_withdrawal(FaultyStore())
    with pytest.raises(AssertionError, match="where the memory store gave"):
        suite.test_random_steps_give_what_the_memory_store_gives(FaultyStore())
