"""Programs that use `Jobs`: `python -m tests.processes.scripts NAME STORE`."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from longrun import Jobs, Kind

KIND = Kind("script")


def sleep_then_use_a_pool(seconds):
    time.sleep(seconds)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(os.getpid).result()


def leave_jobs_running(store):
    """Prints the ids of a short job and a long one, and ends without a `close`."""

    jobs = Jobs(store, drain=1.5)
    started = [jobs.run(KIND, sleep_then_use_a_pool, seconds, wait=0) for seconds in (0.8, 600)]
    print(json.dumps([job.id for job in started]))


def fork_mid_job(store):
    """Forks with threads, connections and a job alive. Each side prints what it saw."""
    jobs = Jobs(store, lease=1, drain=0)
    reading, writing = os.pipe()
    parents = jobs.run(KIND, lambda: os.read(reading, 1), key="parents-job", wait=0)
    if child := os.fork():
        _, status = os.waitpid(child, 0)
        after_child = jobs.get(parents.id).status
        os.write(writing, b"!")
        print(json.dumps([status, after_child, jobs.get(parents.id, wait=20).status]))
    else:
        # It outlasts a lease, so the child must have a renewer of its own.
        own = jobs.run(KIND, sleep_then_use_a_pool, 1.5, wait=0)
        outcome = Jobs(store).get(own.id, wait=20)
        print(json.dumps([outcome.result == os.getpid(), jobs.get(parents.id).status]))


def open_at_once(store):
    """Sixteen children open the store at one moment. Prints how each exited."""
    reading, writing = os.pipe()
    children = []
    for _ in range(16):
        if not (child := os.fork()):
            os.close(writing)
            os.read(reading, 1)
            with Jobs(store) as jobs:
                sys.exit(jobs.run(KIND, os.getpid).result != os.getpid())
        children.append(child)
    os.close(writing)
    print(json.dumps([os.waitpid(child, 0)[1] for child in children]))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
