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
from longrun.engine.inspecting.records import JobAttempt, JobRecord, JobSummary
from longrun.engine.job_view import Job
from longrun.engine.notes import JobStep
from longrun.engine.progress import Progress
from longrun.engine.resuming.steps import astep, step
from longrun.engine.run import CurrentJob, current_job, progress
from longrun.engine.settings import JobSettings
from longrun.http.forms import key_field
from longrun.http.identity import api_key_header, bearer_token, first_of, single_account
from longrun.http.marks import as_job, limited
from longrun.http.pages import Page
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
    "JobAttempt",
    "JobCancelled",
    "JobNotCancellable",
    "JobNotFound",
    "JobRecord",
    "JobSettings",
    "JobStep",
    "JobSummary",
    "Jobs",
    "KeyReused",
    "Kind",
    "Limit",
    "Limiter",
    "Longrun",
    "LongrunError",
    "MissingExtra",
    "NoResult",
    "Page",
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
    "key_field",
    "limited",
    "progress",
    "single_account",
    "step",
]
