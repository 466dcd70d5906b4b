"""The operations that are longrun's own: list, poll and cancel."""

from collections.abc import Sequence

from longrun.http.service import Longrun
from longrun.openapi.answers import (
    Error,
    access_errors,
    add_error,
    ending_errors,
    running_response,
)
from longrun.openapi.components import JOB_ID, headers, json_content
from longrun.openapi.document import Document, Json, is_json, read_as_text

TAG = "Background Jobs"
_NO_LIST: Error = (404, "job_not_found", "Callers without a credential have no job list.")
_NO_JOB: Error = (404, "job_not_found", "The account has no such job, or it has been forgotten.")
_NO_CANCEL: Error = (405, "job_not_cancellable", "Jobs of this kind cannot be stopped.")
_BAD_CURSOR: Error = (400, "invalid_cursor", "`cursor` is not the `next` of a page.")
_STORED = "The job has ended, and this is the answer that its request would have got."


def header_parameter(name: str, meaning: str) -> Json:
    return {"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}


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
        add_error(document, longrun, operation, error)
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
            header_parameter("Prefer", hold),
        ]
        _add_stored_answers(document, operation, job_operations)
        document.add_response(operation, "202", running_response(longrun))
        for error in own_errors:
            add_error(document, longrun, operation, error)
        if operation is poll:
            _add_ranges(document, longrun, poll)
        _allow_every_routes_answer(document, operation)
        # Last, or each status above would inherit it.
        _add_unknown_answer(document, operation, "default")
        document.add_to_every_response(
            operation, headers(longrun, "JobId", "JobStatus", "PreferenceApplied")
        )
    return {"get": poll, "delete": cancel}


def _operation(document: Document, name: str, summary: str) -> Json:
    taken = {operation.get("operationId") for _, _, operation in document.operations()}
    name = f"longrun_{name}" if name in taken else name
    return {"tags": [TAG], "operationId": name, "summary": summary, "responses": {}}


def _add_ranges(document: Document, longrun: Longrun, poll: Json) -> None:
    poll["parameters"] += [
        header_parameter("Range", "`bytes=N-` resumes the download of the answer."),
        header_parameter("If-Range", "Send the whole answer, unless this is still its validator."),
    ]
    part = {
        "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        "*/*": {},
    }
    for status, meaning, content in (
        ("206", "The bytes of the answer that `Range` asks for.", part),
        ("416", "`Range` lies beyond the end of the answer.", json_content("Error")),
    ):
        response = {
            "description": meaning,
            "content": content,
            "headers": headers(longrun, "ContentRange"),
        }
        document.add_response(poll, status, response)


def _allow_every_routes_answer(document: Document, poll: Json) -> None:
    """What one route declares for a status does not bind the others."""
    for status, response in poll["responses"].items():
        if {is_json(it) for it in response.get("content", ()) if it != "*/*"} == {True, False}:
            read_as_text(response)
        if status[0] in "45":
            document.allow_any_body(poll, status)


def _add_stored_answers(document: Document, poll: Json, job_operations: Sequence[Json]) -> None:
    for operation in job_operations:
        for status, response in operation.get("responses", {}).items():
            if not status.startswith("x-"):
                content = document.inlined(response).get("content", {})
                document.add_response(poll, status, {"description": _STORED, "content": content})
    if "200" not in poll["responses"]:
        _add_unknown_answer(document, poll, "200")


def _add_unknown_answer(document: Document, poll: Json, status: str) -> None:
    document.add_response(poll, status, {"description": _STORED, "content": {"*/*": {}}})
    read_as_text(poll["responses"][status])
