"""For pytest-django."""

import httpx2
import pytest

from tests.native.calls import seen


@pytest.mark.parametrize("_", range(2))
def test_each_test_has_an_empty_store(admin_client, _):
    assert seen(admin_client.post("/api/orders/export/")) == (True, 8)


def test_client(client, admin_user, isolated_longrun):
    client.force_login(admin_user)
    assert client.post("/api/orders/export/").json()[0] == "admin"
    assert len(isolated_longrun.jobs.list(account=admin_user.pk)) == 1


def test_live_server(live_server, admin_user):
    answer = httpx2.post(f"{live_server}/api/orders/export/", auth=("admin", "password"))
    assert (answer.status_code, seen(answer)) == (200, (True, 8))
