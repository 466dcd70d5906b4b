import shutil

import pytest
from starlette.testclient import TestClient

from longrun.demo.app import create_app
from longrun.demo.books import Books
from longrun.testing import VirtualClock

ACME = {"Authorization": "Bearer smbk_acme_1"}
ACME_2 = {"Authorization": "Bearer smbk_acme_2"}
OTHER = {"Authorization": "Bearer smbk_other_1"}


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "seeded.db"
    Books(path)
    return path


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def api(seeded, tmp_path, clock):
    ledger = shutil.copy(seeded, tmp_path)
    app = create_app("memory://", ledger, clock=clock, drain=0)
    with TestClient(app, base_url="http://127.0.0.1/api/v1", headers=ACME) as client:
        yield client
