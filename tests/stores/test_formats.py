"""What a released longrun stored must open in every later one. Never remake these fixtures.

Each was written by `fill`, with the clock at `WRITTEN_AT`. In the Redis dump the keys' expiry is
put off to the year 2200, since a server drops expired keys as it loads.
"""

import gzip
import threading
from pathlib import Path

import pytest
from werkzeug.test import Client

from longrun import Jobs, KeyReused, Kind, Limit, Limiter, Longrun, Route, bearer_token, progress
from longrun.testing import VirtualClock, crash
from longrun.wsgi import LongrunMiddleware
from tests.support.processes import eventually
from tests.support.redis_servers import RedisServer

FIXTURES = Path(__file__).parent / "fixtures"
WRITTEN_AT = 1_800_000_000
REPORT, DAILY = Kind("report"), Limit("5/day", per="account")
LARGE = bytes(range(256)) * 5000
HEADERS = [("Content-Type", "text/csv"), ("Link", "<a>"), ("Link", "<b>")]


def export(store, clock, app):
    routes = [Route("POST /exports")]
    lr = Longrun(store, identify=bearer_token({"token": "acme"}), routes=routes, clock=clock)
    headers = {"Authorization": "Bearer token", "Idempotency-Key": "export-0001"}
    try:
        client = Client(LongrunMiddleware(app, lr))
        return client.post("/exports?b=2&a=1", json={"limit": 1.50}, headers=headers)
    finally:
        lr.close()


def fill(store):
    def app(environ, start_response):
        start_response("201 Made", HEADERS)
        return [b"name\r\n\xff\r\n"]

    def stall(year):
        progress(1, 2, label="Loading")
        threading.Event().wait(1)

    clock = VirtualClock(WRITTEN_AT)
    export(store, clock, app)
    with Jobs(store, clock=clock) as jobs, Limiter(store, clock=clock) as limiter:
        jobs.run(REPORT, lambda year: {"year": year}, 2027, key="completed")
        jobs.run(REPORT, lambda year: LARGE, 2027, key="large-body")
        jobs.run(REPORT, lambda year: year / 0, 2027, key="crashed-1")
        jobs.run(Kind("report", keep=1), str, 2027, key="expired-1")
        jobs.run(REPORT, stall, 2027, key="interrupted", wait=0)
        threading.Event().wait(0.5)
        crash(jobs)
        assert jobs.run(REPORT, stall, 2027, key="interrupted").outcome == "interrupted"
        limiter.hit(DAILY, "acme", cost=3)


@pytest.fixture(params=["sqlite", "redis"])
def format_1(request, tmp_path):
    for packed in (FIXTURES / "format-1").iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/longrun.db"
    else:
        from_the_dump = ("--appendonly", "no", "--dbfilename", "dump.rdb")
        with RedisServer(tmp_path, *from_the_dump) as server:
            eventually(lambda: "Ready to accept" in server.output)
            server.admin("CONFIG", "SET", "appendonly", "yes")
            yield server.url


def test_format_1_opens_whole(format_1):
    clock = VirtualClock(WRITTEN_AT + 60)
    replay = export(format_1, clock, pytest.fail)
    assert (replay.status, replay.data) == ("201 Made", b"name\r\n\xff\r\n")
    assert list(replay.headers)[:3] == HEADERS

    with Jobs(format_1, clock=clock) as jobs, Limiter(format_1, clock=clock) as limiter:

        def repeat(key, year=2027):
            return jobs.run(REPORT, pytest.fail, year, key=key)

        assert repeat("completed").result == {"year": 2027}
        assert repeat("large-body").result == LARGE
        assert "ZeroDivisionError" in repeat("crashed-1").error
        assert repeat("expired-1").status == "expired"
        interrupted = repeat("interrupted")
        assert (interrupted.outcome, interrupted.progress.label) == ("interrupted", "Loading")
        with pytest.raises(KeyReused):
            repeat("completed", 2028)
        assert len(jobs.list()) == 4
        assert limiter.hit(DAILY, "acme").remaining == 1
        assert jobs.run(REPORT, str, 2028, key="a-new-key").result == "2028"


def test_operators_find_the_jobs_of_format_1(format_1):
    with Jobs(format_1, clock=VirtualClock(WRITTEN_AT + 60)) as jobs:
        assert len(jobs.search()) == 5
        assert {job.key for job in jobs.search(status="failed")} == {"crashed-1", "interrupted"}
        assert [job.status for job in jobs.search(key="expired-1")] == ["expired"]
        job = jobs.inspect(jobs.search(key="crashed-1")[0].id)
        assert "ZeroDivisionError" in job.error
        assert (job.worker, job.traceback, len(job.as_dict()["attempts"])) == (None, None, 1)
