"""The operations that are longrun's own: list, poll and cancel."""

from collections.abc import Sequence

from longrun.http.service import Longrun
from longrun.openapi.answers import (
    Error,
    access_errors,
    ending_errors,
    error_response,
    running_response,
)
from longrun.openapi.components import JOB_ID, headers, json_content
from longrun.openapi.document import Document, Json

TAG = "Background Jobs"
_NO_LIST: Error = (404, "job_not_found", "Callers without a credential have no job list.")
_NO_JOB: Error = (404, "job_not_found", "The account has no such job, or it has been forgotten.")
_NO_CANCEL: Error = (405, "job_not_cancellable", "Jobs of this kind cannot be stopped.")
_BAD_CURSOR: Error = (400, "invalid_cursor", "`cursor` is not the `next` of a page.")
_STORED = "The job has ended, and this is the answer that its request would have got."


def prefer_parameter(meaning: str) -> Json:
    return {"name": "Prefer", "in": "header", "description": meaning, "schema": {"type": "string"}}


def list_item(document: Document, longrun: Longrun) -> Json:
    operation = _operation(document, "listJobs", "List the jobs that this credential started")
    operation["parameters"] = [
        {
            "name": "cursor",
            "in": "query",
            "description": "The `next` of the page before.",
            "schema": {"type": "string", "pattern": "^[0-9]{0,18}$"},
        }
    ]
    page = {"description": "A page of jobs, newest first.", "content": json_content("JobList")}
    document.add_response(operation, "200", page)
    for error in (_BAD_CURSOR, _NO_LIST, *access_errors(longrun)):
        document.add_response(operation, *error_response(longrun, error))
    return {"get": operation}


def job_item(document: Document, longrun: Longrun, job_operations: Sequence[Json]) -> Json:
    """`job_operations` are as the app declares them: a poll may give any of their answers."""
    poll = _operation(document, "getJob", "Get a job's progress, or its answer")
    cancel = _operation(document, "cancelJob", "Ask a job to stop")
    kinds = [route.kind for route in longrun.routes]
    errors = [_NO_JOB, *access_errors(longrun), *ending_errors(kinds)]
    hold = f"`wait=N` holds the request until the job ends, for up to {longrun.poll_wait:g} s."
    for operation, own_errors in ((poll, errors), (cancel, [*errors, _NO_CANCEL])):
        operation["parameters"] = [
            {"name": "jobId", "in": "path", "required": True, "schema": dict(JOB_ID)},
            prefer_parameter(hold),
        ]
        _add_stored_answers(document, operation, job_operations)
        document.add_response(operation, "202", running_response(longrun))
        for error in own_errors:
            document.add_response(operation, *error_response(longrun, error))
        # Last, or each status above would inherit it.
        document.add_response(
            operation, "default", {"description": _STORED, "content": {"*/*": {}}}
        )
        document.add_to_every_response(
            operation, headers(longrun, "JobId", "JobStatus", "PreferenceApplied")
        )
    return {"get": poll, "delete": cancel}


def _operation(document: Document, name: str, summary: str) -> Json:
    taken = {operation.get("operationId") for _, _, operation in document.operations()}
    name = f"longrun_{name}" if name in taken else name
    return {"tags": [TAG], "operationId": name, "summary": summary, "responses": {}}


def _add_stored_answers(document: Document, poll: Json, job_operations: Sequence[Json]) -> None:
    for operation in job_operations:
        for status, response in operation.get("responses", {}).items():
            if not status.startswith("x-"):
                content = document.inlined(response).get("content", {})
                document.add_response(poll, status, {"description": _STORED, "content": content})
    if "200" not in poll["responses"]:
        document.add_response(poll, "200", {"description": _STORED, "content": {"*/*": {}}})
