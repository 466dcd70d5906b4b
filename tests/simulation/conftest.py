import pytest

from longrun.simulation import InvariantBroken, simulate


@pytest.fixture
def broken(monkeypatch):
    """Wraps `owner.name` as `bent(original, *args)`, and gives the error that this causes."""

    def run(played, rules, owner, name, bent):
        simulate(played, rules)
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: bent(original, *args, **kwargs))
        with pytest.raises(InvariantBroken) as caught:
            simulate(played, rules)
        return str(caught.value)

    return run
