"""Additions to an OpenAPI document that keep what it already says."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from longrun.core.errors import ConfigError

Json = dict[str, Any]
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")


class Document:
    def __init__(self, spec: Mapping[str, Any]) -> None:
        version = str(spec.get("openapi")) if isinstance(spec, Mapping) else ""
        if not version.startswith("3."):
            raise ConfigError(
                "spec must be an OpenAPI 3 document as a dict, with a field such as "
                "'openapi': '3.1.0'; convert a Swagger 2.0 document first"
            )
        self.is_3_0 = version.split(".")[1] == "0"
        self.root: Json = _unshared(spec)
        self.paths: Json = self.root.setdefault("paths", {})
        for path, item in self.paths.items():
            if path.startswith("/"):
                self.paths[path] = self.inlined(item)
        self.has_json_errors = any(
            status[0] in "45d" and any(map(is_json, self.inlined(response).get("content", ())))
            for _, _, operation in self.operations()
            for status, response in operation.get("responses", {}).items()
        )

    def operations(self) -> Iterator[tuple[str, str, Json]]:
        for path, item in self.paths.items():
            for method in _METHODS:
                if path.startswith("/") and method in item:
                    yield path, method, item[method]

    def add_component(self, section: str, name: str, value: Json) -> None:
        self.root.setdefault("components", {}).setdefault(section, {}).setdefault(name, value)

    def inlined(self, node: Json) -> Json:
        """A copy of what a local `$ref` leads to, so that a change reaches no other user of it."""
        seen = set()
        while (ref := node.get("$ref", "")).startswith("#/"):
            target: Any = self.root
            try:
                for step in unquote(ref).split("/")[1:]:
                    step = step.replace("~1", "/").replace("~0", "~")
                    target = target[int(step) if isinstance(target, list) else step]
            except (LookupError, TypeError, ValueError):
                target = None
            if ref in seen or not isinstance(target, dict):
                raise ConfigError(f"the document's $ref {ref!r} leads nowhere")
            seen.add(ref)
            node = copy.deepcopy(target) | {key: it for key, it in node.items() if key != "$ref"}
        return node

    def add_parameter(self, path: str, operation: Json, parameter: Json) -> None:
        declared = [*self.paths[path].get("parameters", ()), *operation.get("parameters", ())]
        taken = {(it.get("in"), it.get("name", "").lower()) for it in map(self.inlined, declared)}
        if (parameter["in"], parameter["name"].lower()) not in taken:
            operation.setdefault("parameters", []).append(parameter)

    def add_response(self, operation: Json, status: str, addition: Json) -> None:
        responses = operation.setdefault("responses", {})
        response = self.inlined(copy.deepcopy(_speaking_for(status, responses)))
        responses[status] = response
        if "$ref" in response:
            return  # It is in another file.
        said, saying = response.get("description", ""), addition.get("description", "")
        response["description"] = said if saying in said else f"{said}\n\n{saying}".strip()
        for media_type, media in copy.deepcopy(addition.get("content", {})).items():
            known = response.setdefault("content", {}).setdefault(media_type, media)
            if "schema" in known:
                known["schema"] = _either(known["schema"], media.get("schema", {}))
        self.add_headers(response, addition.get("headers", {}))
        for name, link in addition.get("links", {}).items():
            response.setdefault("links", {}).setdefault(name, link)

    def declares_body(self, operation: Json, status: str) -> bool:
        return bool(
            self.inlined(_speaking_for(status, operation.get("responses", {}))).get("content")
        )

    def allow_any_body(self, operation: Json, status: str) -> None:
        anything: Json = {"application/json": {"schema": {}}, "*/*": {}}
        self.add_response(operation, status, {"content": anything})
        # Even a JSON API leaves a crash to its framework's page.
        if status == "500" or not self.has_json_errors:
            read_as_text(operation["responses"][status])

    def add_to_every_response(self, operation: Json, headers: Json) -> None:
        responses = operation.get("responses", {})
        for status in responses:
            if not status.startswith("x-"):
                responses[status] = self.inlined(responses[status])
                self.add_headers(responses[status], headers)

    def add_headers(self, response: Json, headers: Json) -> None:
        taken = {name.lower() for name in response.get("headers", ())}
        for name, header in headers.items():
            if name.lower() not in taken and "$ref" not in response:
                response.setdefault("headers", {})[name] = copy.deepcopy(header)


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("/json", "+json"))


def read_as_text(response: Json) -> None:
    """Generated clients parse every body as the first type listed, and only text cannot fail."""
    if "content" in response:
        response["content"] = {"text/*": {"schema": {"type": "string"}}} | response["content"]


def _speaking_for(status: str, responses: Json) -> Json:
    """What describes a status now. An entry of its own will hide a range or a default."""
    default_means_errors = status[0] == "2" and any(it[0] == "2" for it in responses)
    keys = (status, f"{status[0]}XX", *(() if default_means_errors else ("default",)))
    return next((responses[key] for key in keys if key in responses), {})


def _either(first: Any, second: Any) -> Any:
    is_union = isinstance(first, dict) and first.keys() == {"anyOf"}
    options = first["anyOf"] if is_union else [first]
    if second == first or second in options:
        return first
    return {"anyOf": sorted([*options, second], key=lambda it: it == {})}  # "Anything" goes last.


def _unshared(node: Any) -> Any:
    """A deep copy in which no part appears twice, and YAML's numeric status codes are text."""
    if isinstance(node, Mapping):
        return {str(key): _unshared(value) for key, value in node.items()}
    return [_unshared(it) for it in node] if isinstance(node, list | tuple) else node
