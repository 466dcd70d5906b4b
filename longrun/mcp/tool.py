"""`Tool`: how a tool's arguments become a request to a route."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec
from pydantic import TypeAdapter

from longrun.core.errors import ConfigError
from longrun.core.patterns import parse_pattern, split_placeholders

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_METHODS_WITHOUT_BODY = ("GET", "HEAD", "DELETE")


class BadArgument(Exception):
    """A mistake for the model to read and correct."""


class RouteCall(NamedTuple):
    method: str
    path: str  # Decoded, as ASGI has it.
    query: str = ""
    body: bytes = b""


class Tool:
    """A route that MCP clients may call.

    Args:
        name: What clients call it.
        route: Such as "POST /schedules/{id}/trigger". Each placeholder is an argument.
        description: Tells a model what the tool does.
        arguments: The JSON Schema of the arguments, or a pydantic model, msgspec struct,
            dataclass or TypedDict to take it from. It is the route that checks their values.
        query: The arguments that go in the query. The rest go in a JSON body, unless the method
            is GET, HEAD or DELETE.
    """

    def __init__(
        self,
        name: str,
        route: str,
        description: str = "",
        *,
        arguments: Mapping[str, Any] | type | None = None,
        query: str | Iterable[str] = (),
    ) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ConfigError(f"a Tool's name is letters, digits, '_', '-' and '.', not {name!r}")
        pattern = parse_pattern(route)
        if pattern.method is None or pattern.open_ended:
            raise ConfigError(
                f"the tool '{name}' needs one method and no final wildcard, as in "
                f"'POST /exports/{{id}}', not {route!r}"
            )
        self.name = name
        self.description = description
        self.method = pattern.method
        self.path = "/" + route.strip().partition("/")[2]
        self._segments = [split_placeholders(it) for it in self.path.split("/")]
        self._in_path = [name for _, names in self._segments for name in names]
        self._in_query = [query] if isinstance(query, str) else list(query)

        schema = _schema_of(arguments)
        named = {it: {"type": "string"} for it in (*self._in_path, *self._in_query)}
        self.schema: dict[str, Any] = {
            "additionalProperties": False,
            **schema,
            "properties": {**named, **schema.get("properties", {})},
            "required": [*dict.fromkeys([*self._in_path, *schema.get("required", ())])],
        }

    def __repr__(self) -> str:
        return f"<Tool {self.name}: {self.method} {self.path}>"

    def call_for(self, arguments: Mapping[str, Any]) -> RouteCall:
        if self.schema["additionalProperties"] is False:
            refuse_unknown(arguments, self.schema["properties"])
        path = "/".join(_segment(texts, names, arguments) for texts, names in self._segments)
        fields = {name: value for name, value in arguments.items() if name not in self._in_path}
        if self.method in _METHODS_WITHOUT_BODY:
            return RouteCall(self.method, path, _query(fields))
        in_query = {name: fields.pop(name) for name in self._in_query if name in fields}
        return RouteCall(self.method, path, _query(in_query), json.dumps(fields).encode())


def refuse_unknown(arguments: Iterable[str], known: Mapping[str, object]) -> None:
    for name in arguments:
        if name not in known:
            hint = f"Its own arguments are: {', '.join(known)}." if known else "Leave it out."
            raise BadArgument(f"This tool has no argument {name!r}. {hint}")


def _schema_of(arguments: object) -> dict[str, Any]:
    if arguments is None:
        return {"type": "object"}
    if isinstance(arguments, Mapping):
        schema = dict(arguments)
    elif isinstance(arguments, type) and issubclass(arguments, msgspec.Struct):
        schema = msgspec.json.schema(arguments)
    else:
        schema = TypeAdapter(arguments).json_schema() if isinstance(arguments, type) else {}
    if "$ref" in schema:  # MCP wants the object itself at the root.
        root = schema.pop("$ref")
        schema |= schema.get("$defs", {}).get(root.rpartition("/")[2], {})
        if '"$ref"' not in json.dumps(schema):
            schema.pop("$defs", None)
    if schema.get("type") != "object":
        raise ConfigError(
            "arguments must be a JSON Schema such as {'type': 'object', 'properties': {...}}, "
            f"or a class with fields, not {arguments!r}"
        )
    return schema


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _segment(texts: list[str], names: list[str], arguments: Mapping[str, Any]) -> str:
    values = [_path_value(name, arguments.get(name)) for name in names]
    # Routers give the first placeholder all they can: "a" and "tar.gz" would be "a.tar" and "gz".
    for name, before, value in zip(names[1:], texts[1:], values[1:], strict=False):
        if before and before in (before + value)[1:]:
            raise BadArgument(f"{name} may not contain {before!r}.")
    return "".join(text + value for text, value in zip(texts, [*values, ""], strict=True))


def _path_value(name: str, value: object) -> str:
    if value is None:
        raise BadArgument(f"{name} is required.")
    text = _as_text(value)
    # Apps route on the decoded path, where no escape could keep a slash inside its segment.
    is_one_segment = text not in ("", ".", "..") and "/" not in text and text.isprintable()
    if isinstance(value, list | dict) or not is_one_segment:
        raise BadArgument(f"{name} must be a number, or a line of text that has no '/'.")
    return text


def _query(fields: Mapping[str, Any]) -> str:
    return urlencode(
        [
            (name, _as_text(item))
            for name, value in fields.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
    )
