"""One caller asks for much, and the worker has enough left for the others."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.processes import eventually

MIB = 1 << 20
reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


class Usage:
    """What a server of one process takes of its machine."""

    def __init__(self, worker):
        self._folder = Path(f"/proc/{worker.process.pid}")

    def descriptors(self):
        return len(os.listdir(self._folder / "fd"))

    def bytes_held(self):
        """In memory of its own and in temporary files."""
        held = self._figure("status", "RssAnon") * 1024
        for descriptor in (self._folder / "fd").iterdir():
            with suppress(FileNotFoundError):
                status = descriptor.stat()
                held += status.st_size if status.st_nlink == 0 else 0
        return held

    def bytes_moved(self):
        """To and from files."""
        return self._figure("io", "rchar") + self._figure("io", "wchar")

    def _figure(self, file, name):
        return int(re.search(rf"{name}:\s*(\d+)", (self._folder / file).read_text())[1])


def test_an_account_with_all_the_jobs_and_polls_it_can_get_leaves_room(deploy, sqlite_url):
    site = deploy(sqlite_url)
    worker = site.start("gunicorn-gthread", "--threads", "32", max_jobs=12)
    job_ids = []
    for path in ("/single", "/triple", "/work", "/uncapped"):
        while (reply := worker.run_held(f"job-{len(job_ids)}", path=path)).status == 202:
            job_ids.append(reply.job_id)
    polls = [worker.send("GET", f"/jobs/{job_ids[0]}", wait=60) for _ in range(32)]

    assert worker.send("GET", "/health", token="eve").reply(timeout=10).status == 200
    assert worker.submit("quiet", token="eve").reply(timeout=10).status == 200
    site.open_gate("job-0")
    assert {poll.reply().status for poll in polls} <= {200, 202}


@reads_proc
@pytest.mark.parametrize("size", [1_000_000, 1_200_000], ids=["in memory", "in a file"])
def test_repeats_keep_no_body_and_leave_nothing_when_they_hang_up(deploy, size):
    site = deploy("memory://")
    worker, body = site.start(), bytes(size)
    job_id, usage = worker.begin("job", body=body), Usage(worker)
    held, descriptors = usage.bytes_held(), usage.descriptors()

    repeats = []
    for _ in range(20):  # A few at a time, since bodies that are still arriving do take room.
        repeats += [worker.submit("job", gate="job", body=body) for _ in range(4)]
        site.wait_for("repeat", job_id, times=len(repeats))
    assert usage.bytes_held() - held < len(repeats) * size / 3

    for repeat in repeats:
        repeat.hang_up()
    eventually(lambda: usage.descriptors() <= descriptors + 2)
    assert worker.poll(job_id).status == 202


@reads_proc
def test_stalled_polls_of_a_large_answer_get_no_copy_each(deploy, store_url):
    worker = deploy(store_url).start()
    first, usage = worker.run("large", size=12 * MIB), Usage(worker)
    held = usage.bytes_held()

    polls = [worker.send("GET", f"/jobs/{first.job_id}") for _ in range(10)]
    stalled = [poll.begun() for poll in polls]
    beginnings = {response.read(100) for response in stalled}
    assert usage.bytes_held() - held < len(polls) * len(first.body) / 3
    assert [it + stalled[0].read() == first.body for it in beginnings] == [True]
    for poll in polls:
        poll.hang_up()


@reads_proc
def test_a_head_poll_fetches_no_body(deploy, shared_store_url, redis_server):
    worker = deploy(shared_store_url).start()
    first, usage = worker.run("large", size=4 * MIB), Usage(worker)

    def moved():
        return usage.bytes_moved() + redis_server.admin("INFO")["total_net_output_bytes"]

    def head():
        return worker.send("HEAD", f"/jobs/{first.job_id}").reply()

    head()  # What the first one imports is read from files too.
    before, reply = moved(), head()
    assert (reply.status, reply.headers["Content-Length"]) == (200, str(len(first.body)))
    assert moved() - before < MIB / 2
