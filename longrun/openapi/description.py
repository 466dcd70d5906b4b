"""Finds the operations that longrun affects, and says how."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from longrun.core.patterns import ANY_SEGMENT, fits, split_path
from longrun.core.policy import Capacity, Limit
from longrun.http.identity import HeaderCredential
from longrun.http.routes import Route
from longrun.http.service import Longrun, check_longrun
from longrun.openapi.answers import (
    access_errors,
    add_error,
    ending_errors,
    limit_error,
    running_response,
    start_errors,
)
from longrun.openapi.components import add_components, headers
from longrun.openapi.document import Document, Json
from longrun.openapi.job_paths import TAG, header_parameter, job_item, list_item
from longrun.openapi.keys import key_parameter

_TEMPLATE = re.compile(r"\{[^{}]*\}")


def describe(spec: Mapping[str, Any], lr: Longrun) -> dict[str, Any]:
    """A copy of an OpenAPI 3.0 or 3.1 document, with longrun's routes, headers and errors added.

    What the document already declares is kept: where both use a status, its schema is `anyOf` the
    two. A response in another file is left alone. New components' names start with "Longrun".

    The job paths take the document's default `security`, or else that of a job route, or else the
    scheme of `bearer_token` or `api_key_header`. If the first of `servers` has a path that a route
    or `jobs_path` starts with, the document's paths lie below it. Otherwise it is a mount prefix.
    """
    return _describe(Document(spec), check_longrun(lr))


def _describe(document: Document, longrun: Longrun) -> Json:
    longrun = longrun._as_it_stands()
    base = _base_path(document, longrun)
    add_components(document)
    jobs = [
        (path, operation, route)
        for path, method, operation in document.operations()
        if (route := _policy_of(longrun, method, base + path)[0])
    ]
    operations = [operation for _, operation, _ in jobs]
    security = _security(document, longrun, operations)
    own = _add_job_paths(document, longrun, base, operations)
    for operation in (*operations, *own):
        if security:
            operation.setdefault("security", security)
    poll = next((it["operationId"] for it in own if it["operationId"].endswith("getJob")), None)
    for path, operation, route in jobs:
        _describe_job(document, longrun, path, operation, route, poll)
    for path, method, operation in document.operations():
        is_moved = "servers" in document.paths[path] and path.startswith(longrun.jobs_path)
        _, limits = _policy_of(longrun, method, path if is_moved else base + path)
        _describe_limits(document, longrun, operation, limits)
    return Document(document.root).root  # A copy again, so that no two parts are one object.


def add_to_fastapi(app: Any, lr: Longrun) -> None:
    """Have a FastAPI app's /openapi.json and /docs describe longrun, routes added later too."""
    declared, longrun = app.openapi, check_longrun(lr)
    last: tuple[object, Json] = (None, {})

    def openapi() -> Json:
        nonlocal last
        spec = declared()
        if spec is not last[0]:  # FastAPI keeps one document until its routes change.
            document = Document(spec)
            document.has_json_errors = True  # `HTTPException`, which its documents leave out.
            last = (spec, _describe(document, longrun))
        return last[1]

    app.openapi = openapi


def _base_path(document: Document, longrun: Longrun) -> str:
    """The server URL's path, where patterns have it too. A mount prefix is in no pattern."""
    server = (document.root.get("servers") or [{}])[0]
    base = split_path(urlsplit(server.get("url", "")).path)
    known = [split_path(longrun.jobs_path), *(it.pattern.segments for it in longrun.routes)]
    is_known = any(list(segments[: len(base)]) == base for segments in known)
    return "".join(f"/{segment}" for segment in base) if is_known else ""


def _policy_of(
    longrun: Longrun, method: str, template: str
) -> tuple[Route | None, list[Limit | Capacity]]:
    """What applies to some path of a template: '/reports/{name}' covers '/reports/annual'."""
    segments, paths = split_path(template), {template: None}
    declared = longrun._declared  # A mark holds on its own operation, and on no broader one.
    patterns = chain((it.pattern for it in declared.routes), *(it.on for it in declared.limits))
    for pattern in patterns:
        filled = list(map(_narrowed, segments, pattern.segments))
        path = "/" + "/".join(filled + segments[len(filled) :])
        if pattern.matches(method.upper(), path):
            paths[path] = None
    found = [longrun.applies_to(method, path) for path in paths]
    route = next((route for route, _ in found if route), None)
    return route, list(dict.fromkeys(limit for _, limits in found for limit in limits))


def _narrowed(template: str, known: str) -> str:
    """A value of a template's segment that a pattern's segment matches, if there is one."""
    own = _TEMPLATE.sub(ANY_SEGMENT, template)
    value = known
    if ANY_SEGMENT in known:
        ours, theirs = own.split(ANY_SEGMENT), known.split(ANY_SEGMENT)
        first, last = max(ours[0], theirs[0], key=len), max(ours[-1], theirs[-1], key=len)
        value = ANY_SEGMENT.join([first, *ours[1:-1], *theirs[1:-1], last])
    return value if fits(own, value) else template


def _security(document: Document, longrun: Longrun, operations: Sequence[Json]) -> list[Json]:
    """What a job's operations need, unless the document has a default."""
    if document.root.get("security"):
        return []
    if declared := next((it["security"] for it in operations if it.get("security")), None):
        return list(declared)
    identify = longrun.identify
    if not isinstance(identify, HeaderCredential):
        return []
    bearer = {"type": "http", "scheme": "bearer"}
    api_key = {"type": "apiKey", "in": "header", "name": identify.header}
    scheme = bearer if identify.bearer else api_key
    document.add_component("securitySchemes", "LongrunCredential", scheme)
    return [{"LongrunCredential": []}]


def _add_job_paths(
    document: Document, longrun: Longrun, base: str, job_operations: Sequence[Json]
) -> list[Json]:
    """Add the paths that the app has not described itself, and return their operations."""
    is_below_base = longrun.jobs_path.startswith(base + "/")
    path = longrun.jobs_path.removeprefix(base) if is_below_base else longrun.jobs_path
    items = {
        path: list_item(document, longrun),
        f"{path}/{{jobId}}": job_item(document, longrun, job_operations),
    }
    declared = {_TEMPLATE.sub("{}", it) for it in document.paths}
    added: list[Json] = []
    for own_path, item in items.items():
        if _TEMPLATE.sub("{}", own_path) not in declared:
            added += item.values()
            document.paths[own_path] = item
            if not is_below_base:
                item["servers"] = [
                    server | {"url": server["url"].rstrip("/").removesuffix(base) or "/"}
                    for server in document.root["servers"]
                ]
    tags = document.root.setdefault("tags", [])
    if all(tag.get("name") != TAG for tag in tags):
        tags.append({"name": TAG, "description": "Follow work that outlasted its request."})
    return added


def _describe_job(
    document: Document, longrun: Longrun, path: str, operation: Json, route: Route, poll: str | None
) -> None:
    kind = route.kind
    prefer = header_parameter(
        "Prefer",
        f"The request is held for up to {longrun.wait:g} s before a 202. `wait=N` shortens that "
        "to N s, and `respond-async` asks for the 202 at once.",
    )
    document.add_parameter(path, operation, key_parameter(longrun, route))
    document.add_parameter(path, operation, prefer)
    running = running_response(longrun)
    running["description"] += f" The answer is kept for {kind.keep:.0f} s after the work ends."
    if poll is not None:
        link = {"operationId": poll, "parameters": {"jobId": "$response.body#/jobId"}}
        running["links"] = {"getJob": link}
    document.add_response(operation, "202", running)
    for error in chain(access_errors(longrun), start_errors(longrun, route), ending_errors([kind])):
        add_error(document, longrun, operation, error)
    document.add_to_every_response(
        operation, headers(longrun, "JobId", "Replayed", "PreferenceApplied")
    )


def _describe_limits(
    document: Document, longrun: Longrun, operation: Json, limits: Sequence[Limit | Capacity]
) -> None:
    for limit in limits:
        add_error(document, longrun, operation, limit_error(limit))
    if any(isinstance(limit, Limit) for limit in limits):
        document.add_to_every_response(
            operation, headers(longrun, "RateLimit", "RateRemaining", "RateReset")
        )
