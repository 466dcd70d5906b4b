"""A held request takes a thread under WSGI, so one account may hold only a few."""

import pytest

from tests.http.harness import ALICE_2, BOB, KEY, on_memory


@on_memory
@pytest.mark.parametrize("stack", ["wsgi"], indirect=True)
def test_an_accounts_ninth_held_poll_or_repeat_waits_a_second(api, app, clock):
    app.hold()
    job_id, bobs = api.start(key=KEY), api.start(token=BOB)

    def poll(wait, **options):
        return api.later(api.poll, job_id, prefer=f"wait={wait}", **options)

    def repeat(wait):
        return api.later(api.post, key=KEY, prefer=f"wait={wait}")

    held = [ask(50) for ask in (poll, repeat) * 4]
    clock.await_wait(50, count=8)
    further = [poll(40, token=ALICE_2), repeat(40)]
    clock.await_wait(1, count=2)
    clock.advance(1)
    assert [it.result(15).status for it in further] == [202, 202]

    api.later(api.poll, bobs, token=BOB, prefer="wait=30")
    clock.await_wait(30)
    assert not any(it.done() for it in held)
    clock.advance(49)
    assert [it.result(15).status for it in held] == [202] * 8
    poll(20)
    clock.await_wait(20)


@on_memory
@pytest.mark.parametrize("stack", ["asyncio", "trio"], indirect=True)
def test_on_an_event_loop_any_number_wait_in_full(api, app, clock):
    app.hold()
    job_id = api.start()
    held = [api.later(api.outcome, job_id) for _ in range(12)]
    clock.await_wait(60, count=12)
    app.release()
    assert [it.result(15).status for it in held] == [200] * 12
