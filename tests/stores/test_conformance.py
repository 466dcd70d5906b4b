import pytest
from hypothesis import Phase, settings

from longrun.stores import MemoryStore, open_store
from longrun.stores.memory import MemorySession
from longrun.testing.conformance import StoreConformance


class TestEveryStore(StoreConformance):
    @pytest.fixture(params=["memory", "sqlite", "redis", "cluster"])
    def store(self, request):
        return open_store(request.getfixturevalue(f"{request.param}_url"))


class NeverFreesKeys(MemorySession):
    async def finish(self, runtime, job, frees_key):
        return await super().finish(runtime, job, False)


class FaultyStore(MemoryStore):
    def open(self, terms):
        super().open(terms)
        return NeverFreesKeys(self, terms)


def test_the_suite_fails_a_faulty_store():
    suite = StoreConformance()
    suite.machine_settings = settings(
        suite.machine_settings, phases=[Phase.generate], report_multiple_bugs=False
    )
    with pytest.raises(AssertionError, match="earlier job"):
        suite.test_a_key_is_freed_by_its_answer_or_by_withdrawal(FaultyStore())
    with pytest.raises(AssertionError, match="where the memory store gave"):
        suite.test_random_steps_give_what_the_memory_store_gives(FaultyStore())
