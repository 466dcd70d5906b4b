"""The contract and the conformance suite, behind PgBouncer and under hostile settings."""

import pytest
from hypothesis import settings

from longrun.stores import open_store
from longrun.testing.conformance import StoreConformance
from tests.stacks.contract.test_contract import *  # noqa: F403


class TestConformance(StoreConformance):
    machine_settings = settings(StoreConformance.machine_settings, max_examples=10)

    @pytest.fixture
    def store(self, store_url):
        return open_store(store_url)
