from longrun import Longrun, single_account

SOON, WAIT = {"Prefer": "respond-async"}, {"Prefer": "wait=20"}


def longrun_with(identify=None, **settings):
    return Longrun("memory://", identify=identify or single_account(), **settings)


def seen(response):
    """Whether it was a job, and what its most specific limit has left."""
    left = response.headers.get("X-RateLimit-Remaining")
    return "X-Job-Id" in response.headers, left and int(left)
