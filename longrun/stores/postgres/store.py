"""Opens sessions on a database."""

from longrun.stores.postgres.database import Link, database_at
from longrun.stores.postgres.jobs import PostgresJobs
from longrun.stores.postgres.limits import PostgresLimits
from longrun.stores.postgres.url import connection_parameters
from longrun.stores.protocol import Session, Terms


class PostgresStore:
    """Jobs and limits in the schema `longrun` of the database at `url`."""

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._database = database_at(connection_parameters(url), create)

    def open(self, terms: Terms) -> Session:
        link = Link(self._database, terms)
        jobs, limits = PostgresJobs(link, terms), PostgresLimits(link, terms)
        return Session(jobs, jobs, limits, limits, link.close)
