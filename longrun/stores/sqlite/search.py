"""Finds jobs of all accounts, on a connection of its own, so that it holds up no claim."""

import heapq

from longrun.core.job_state import EXPIRED, RUNNING
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot
from longrun.stores.sqlite.database import step
from longrun.stores.sqlite.rows import ALIVE_UNTIL, JobRows

_OURS = "owner > :prefix AND owner < :prefix || x'ff'"
_NEWEST = f"""AND (:kind = '' OR kind = :kind) AND started_at BETWEEN :since AND :before
    AND (started_at < :before OR id < :before_id) AND CASE state
        WHEN 'running' THEN {ALIVE_UNTIL} > :lease_now
        WHEN 'expired' THEN due_at > :now
        ELSE due_at + CASE WHEN :key = '' THEN 0 ELSE remember END > :now
    END AND instr(:states, CASE WHEN due_at <= :now THEN 'expired' ELSE state END)
    ORDER BY started_at DESC, id DESC LIMIT :count"""
_FROM = "SELECT started_at, id, position FROM jobs"
# The index alone is read: a user's key follows a digest and a space.
_BY_KEY = f"""{_FROM} WHERE position IN (
    SELECT position FROM jobs INDEXED BY by_key WHERE key != '' AND {{}}
        AND instr(key, :key) AND substr(key, -length(:key) - 1) IN (:key, ' ' || :key)
    ) {_NEWEST}"""
_OF_ACCOUNT = f"{_FROM} INDEXED BY listed WHERE owner = :owner AND state != 'expired' {_NEWEST}"
_RUNNING = f"INDEXED BY running WHERE state = 'running' AND {_OURS}"
_ENDED = """INDEXED BY ended WHERE state NOT IN ('running', 'expired')
    AND substr(owner, 1, instr(owner, char(10))) = :prefix AND state = :state"""
_NEXT_KIND = f"SELECT kind FROM jobs {_ENDED} AND kind > :kind ORDER BY kind LIMIT 1"


class SQLiteSearch(JobRows):
    @step
    async def search(self, query: Query, count: int) -> list[Snapshot]:
        if query.id:
            jobs = await self._select(
                f"WHERE id = :id AND {_OURS}", id=query.id, prefix=self._prefix
            )
        else:
            # Reading a job that has lapsed makes it an interrupted one, which `ended` then has.
            await self._select(f"{_RUNNING} AND {ALIVE_UNTIL} <= :lease_now", prefix=self._prefix)
            positions = ",".join(str(it[2]) for it in self._newest(query, count))
            jobs = await self._select(f"WHERE position IN ({positions})")
        return query.pick(map(self._show, jobs), count)

    def _newest(self, query: Query, count: int) -> list[tuple[float, str, int]]:
        values = {
            "prefix": self._prefix, "owner": self._prefix + query.account, "kind": query.kind,
            "key": query.key, "states": " ".join(query.states),
            "since": query.since, "before": query.before[0], "before_id": query.before[1],
            "now": self._now, "lease_now": self._lease_now, "count": count,
        }  # fmt: skip
        if query.key:
            owners = "owner = :owner" if query.account else _OURS
            return self.db.query(_BY_KEY.format(owners), values)
        if query.account:
            return self.db.query(_OF_ACCOUNT, values)
        found = []
        if RUNNING in query.states:
            found = self.db.query(f"{_FROM} {_RUNNING} {_NEWEST}", values)
        for state in set(query.states) - {RUNNING, EXPIRED}:
            values["state"] = state.value
            for kind in [query.kind] if query.kind else self._kinds(state.value):
                values["kind"] = kind
                more = self.db.query(f"{_FROM} {_ENDED} AND kind = :kind {_NEWEST}", values)
                found = heapq.nlargest(count, found + more)
                if len(found) == count:  # Older ones need not be read.
                    values["since"] = found[-1][0]
        return found

    def _kinds(self, state: str) -> list[str]:
        """One look into the index for each."""
        kinds = [""]
        while row := self.db.query(
            _NEXT_KIND, {"prefix": self._prefix, "state": state, "kind": kinds[-1]}
        ):
            kinds.append(row[0][0])
        return kinds[1:]
