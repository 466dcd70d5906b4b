"""What callers see while the store fails."""

import pytest
from msgspec.structs import replace

from longrun import Capacity, Limit, StoreUnavailable
from longrun.stores import MemoryStore
from tests.http.harness import KEY, on_memory

pytestmark = on_memory
UNAVAILABLE = (503, "store_unavailable")


class FailingStore:
    """A memory store whose steps fail while `is_away`: after they land, if `loses_replies`."""

    is_away = loses_replies = False

    def open(self, terms):
        session = MemoryStore().open(terms)
        parts = ("jobs", "buckets", "slots")
        return replace(session, **{it: FailingSteps(self, getattr(session, it)) for it in parts})


class FailingSteps:
    def __init__(self, store, steps):
        self._store = store
        self._steps = steps

    def __getattr__(self, name):
        async def failing_step(*args, **kwargs):
            step = getattr(self._steps, name)
            if not self._store.is_away:
                return await step(*args, **kwargs)
            if self._store.loses_replies and name == "claim":
                await step(*args, **kwargs)
            raise StoreUnavailable("db.internal did not answer")

        return failing_step


@pytest.fixture
def store():
    return FailingStore()


@pytest.mark.parametrize("loses_replies", [False, True])
def test_jobs_and_polls_get_503_and_the_key_is_free_afterwards(serve, app, store, loses_replies):
    api = serve(store=store)
    job_id = api.post().job_id
    store.is_away, store.loses_replies = True, loses_replies
    for answer in (api.post(key=KEY), api.poll(job_id), api.cancel(job_id), api.get("/jobs")):
        assert answer.error == UNAVAILABLE
        assert b"db.internal" not in answer.body
    store.is_away = False
    assert api.post(key=KEY).json() == {"run": 2}


def test_limits_and_pools_count_in_the_process(serve, app, store):
    api = serve(store=store, limits=[Limit("1/hour", on="/ping"), Capacity(1, on="/other")])
    store.is_away = True
    assert [api.get("/ping").status for _ in range(2)] == [200, 429]
    app.hold()
    held = api.later(api.get, "/other")
    app.await_runs(1)
    assert api.get("/other").error == (429, "capacity_busy")
    app.release()
    assert held.result().status == 200
    store.is_away = False


def test_a_job_that_ends_meanwhile_answers_its_request_and_is_stored_later(serve, app, store):
    api = serve(store=store)
    app.hold()
    held = api.later(api.post, key=KEY)
    app.await_runs(1)
    store.is_away = True
    app.release()
    assert held.result().json() == {"run": 1}
    store.is_away = False
    api.longrun.close()  # From here on, only the store can know the answer.
    assert api.post(key=KEY).json() == {"run": 1}
