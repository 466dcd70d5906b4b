"""A job as `describe` writes it, in sql/rules.sql."""

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.claim import Claim
from longrun.core.job_state import EXPIRED, State
from longrun.core.stored_job import Snapshot, StoredJob
from longrun.stores.answers import unpack_answer
from longrun.stores.postgres.wire import Reply, escape, unescape


def claim_columns(claim: Claim) -> tuple[object, ...]:
    return (
        claim.id,
        escape(claim.account),
        escape(claim.kind),
        escape(claim.route),
        claim.owner,
        escape(claim.key),
        claim.fingerprint,
        claim.sameness,
        claim.twin,
        claim.cancellable,
        claim.keep,
        claim.remember,
        claim.resume_within,
        claim.has_on_end,
    )


class Row(Struct, array_like=True, gc=False):
    id: str
    account: str
    kind: str
    route: str
    owner: str
    key: str
    fingerprint: str
    sameness: str
    twin: str
    cancellable: bool
    keep: float
    remember: float
    resume_within: float
    has_on_end: bool
    position: int
    started_at: float
    alive_until: float
    ended_at: float
    state: State
    attempt: int
    progress: str
    is_in_doubt: bool

    def snapshot(self, reply: Reply, origin: str = "") -> Snapshot:
        claim = Claim(
            self.id,
            unescape(self.account),
            unescape(self.kind),
            unescape(self.route),
            self.owner,
            unescape(self.key),
            self.fingerprint,
            self.sameness,
            self.twin,
            self.cancellable,
            self.keep,
            self.remember,
            self.resume_within,
            self.has_on_end,
            unescape(origin),
        )
        job = StoredJob(
            claim,
            self.position,
            self.started_at,
            self.alive_until,
            self.state,
            self.attempt,
            progress=bytes.fromhex(self.progress),
            ended_at=self.ended_at,
        )
        # `lapsed` and `search` take no lock, and so settle nothing.
        job.state = job.pass_time(reply.now, reply.lease_now)
        if job.state is EXPIRED:
            job.claim, job.progress = replace(claim, origin=""), b""
        return job.snapshot(reply.now, reply.lease_now, unpack_answer(reply.data))
