"""Slow requests that outlive proxies: jobs, idempotency keys and rate limits for ASGI and WSGI."""

from longrun.core.caller import Caller
from longrun.core.errors import (
    CapacityBusy,
    ConfigError,
    InvalidKey,
    JobCancelled,
    JobNotCancellable,
    JobNotFound,
    KeyReused,
    LongrunError,
    MissingExtra,
    NoResult,
    ServerBusy,
    StepFailed,
    StoreMisconfigured,
    StoreUnavailable,
)
from longrun.core.job_state import Status
from longrun.core.policy import Capacity, Kind, Limit
from longrun.core.token_bucket import Decision
from longrun.engine.job_view import Job
from longrun.engine.progress import Progress
from longrun.engine.resuming.steps import astep, step
from longrun.engine.run import CurrentJob, current_job, progress
from longrun.engine.settings import JobSettings
from longrun.http.identity import api_key_header, bearer_token, first_of, single_account
from longrun.http.marks import as_job, limited
from longrun.http.request import Request
from longrun.http.routes import HandlerAnswer, Route
from longrun.http.service import Longrun
from longrun.standalone.limiters import AsyncLimiter, Limiter
from longrun.standalone.services import AsyncJobs, Jobs

__all__ = [
    "AsyncJobs",
    "AsyncLimiter",
    "Caller",
    "Capacity",
    "CapacityBusy",
    "ConfigError",
    "CurrentJob",
    "Decision",
    "HandlerAnswer",
    "InvalidKey",
    "Job",
    "JobCancelled",
    "JobNotCancellable",
    "JobNotFound",
    "JobSettings",
    "Jobs",
    "KeyReused",
    "Kind",
    "Limit",
    "Limiter",
    "Longrun",
    "LongrunError",
    "MissingExtra",
    "NoResult",
    "Progress",
    "Request",
    "Route",
    "ServerBusy",
    "Status",
    "StepFailed",
    "StoreMisconfigured",
    "StoreUnavailable",
    "api_key_header",
    "as_job",
    "astep",
    "bearer_token",
    "current_job",
    "first_of",
    "limited",
    "progress",
    "single_account",
    "step",
]
