import inspect

from longrun import Longrun, single_account


def test_a_simulation_is_given_every_setting_of_a_policy():
    named = set(inspect.signature(Longrun).parameters) - {"store", "limit_store", "job_settings"}
    policy = Longrun("memory://", identify=single_account(), lease=5)
    assert set(policy._arguments) == named | {"lease"}
