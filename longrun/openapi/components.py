"""The schemas and headers of longrun's own answers."""

from longrun.core.job_state import Status
from longrun.http.service import Longrun
from longrun.openapi.document import Document, Json

JOB_ID = {"type": "string", "pattern": "^[0-9a-f]{32}$"}
_TEXT = {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0}
_TIME = {"type": "string", "format": "date-time"}
_STATUS = {"type": "string", "enum": [status.value for status in Status]}

# By component name: the header's name, its schema and its meaning.
_HEADERS: dict[str, tuple[str, Json, str]] = {
    "JobId": ("{prefix}Job-Id", JOB_ID, "The job that this answer is about."),
    "JobStatus": (
        "{prefix}Job-Status",
        _STATUS,
        "Whether the job has ended. Go by this, and not by the status code.",
    ),
    "Location": ("Location", _TEXT, "Where to poll the job."),
    "RetryAfter": ("Retry-After", _COUNT, "The seconds to wait before the next request."),
    "PreferenceApplied": ("Preference-Applied", _TEXT, "The parts of `Prefer` that were honoured."),
    "Replayed": (
        "Idempotent-Replayed",
        {"type": "string", "enum": ["true"]},
        "An earlier request started this job.",
    ),
    "Challenge": ("WWW-Authenticate", _TEXT, "How to send a credential."),
    "ContentRange": ("Content-Range", _TEXT, "Which bytes these are, and how many the answer has."),
    "Allow": ("Allow", _TEXT, "The methods that this job takes."),
    "RateLimit": ("X-RateLimit-Limit", _COUNT, "The size of the most specific rate limit."),
    "RateRemaining": ("X-RateLimit-Remaining", _COUNT, "How much of it is left."),
    "RateReset": ("X-RateLimit-Reset", _TIME, "When it is full again."),
}


def headers(longrun: Longrun, *components: str) -> Json:
    return {
        _HEADERS[it][0].format(prefix=longrun.header_prefix): _ref("headers", it)
        for it in components
    }


def json_content(schema: str) -> Json:
    return {"application/json": {"schema": _ref("schemas", schema)}}


def add_components(document: Document) -> None:
    for component, (_, schema, meaning) in _HEADERS.items():
        header = {"description": meaning, "schema": dict(schema)}
        document.add_component("headers", f"Longrun{component}", header)
    for component, schema in _schemas(document.is_3_0).items():
        document.add_component("schemas", f"Longrun{component}", schema)


def _ref(section: str, component: str) -> Json:
    return {"$ref": f"#/components/{section}/Longrun{component}"}


def _object(**fields: Json) -> Json:
    return {"type": "object", "required": list(fields), "properties": fields}


def _schemas(is_3_0: bool) -> dict[str, Json]:
    def or_null(schema: Json) -> Json:
        return schema | ({"nullable": True} if is_3_0 else {"type": [schema["type"], "null"]})

    number = or_null({"type": "number"})
    job: Json = {
        "jobId": JOB_ID,
        "status": _STATUS,
        "kind": _TEXT,
        "phase": _TEXT,
        "progress": or_null(_object(done=number, total=number, label=or_null(_TEXT))),
        "elapsedMs": _COUNT,
        "statusUrl": _TEXT,
    }
    running = job | {"status": {"type": "string", "enum": ["running"]}}
    error = _object(error=_TEXT, message=_TEXT)
    error["properties"] |= {"jobId": JOB_ID, "retryAfter": _COUNT}
    return {
        "RunningJob": _object(**running, retryAfterSeconds=_COUNT, message=_TEXT),
        "ListedJob": _object(**job, startedAt=_TIME),
        "JobList": _object(
            jobs={"type": "array", "items": _ref("schemas", "ListedJob")}, next=or_null(_TEXT)
        ),
        "Error": error,
    }
