"""The store for many hosts, on Redis or Valkey. It needs the `redis` extra."""

from longrun.stores.protocol import Session, Terms
from longrun.stores.redis.endpoint import Endpoint
from longrun.stores.redis.jobs import RedisJobs
from longrun.stores.redis.limits import RedisLimits
from longrun.stores.redis.listener import Listener
from longrun.stores.redis.servers import Servers


class RedisStore:
    """Jobs and limits at a URL: "redis[s]://", with "+cluster" or "+sentinel", or "unix://"."""

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url)

    def open(self, terms: Terms) -> Session:
        # Apart, so that counting a request never waits behind a large answer.
        for_jobs = Servers(self._endpoint, terms, for_jobs=True)
        for_limits = Servers(self._endpoint, terms, for_jobs=False)
        listener, limits = Listener(for_jobs), RedisLimits(for_limits, terms.lease)
        jobs = RedisJobs(for_jobs, listener, terms)

        def close() -> None:
            for part in (jobs.index, listener, for_jobs, for_limits):
                part.close()

        return Session(jobs, listener, limits, limits, close)
