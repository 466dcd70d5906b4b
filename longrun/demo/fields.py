"""What the demo's routes take, and how they refuse the rest."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.datastructures import QueryParams
from starlette.requests import Request

from longrun.demo.errors import ApiError

LARGEST_BODY = 1 << 20
Id = Annotated[int, Meta(ge=1, le=10**9)]
Name = Annotated[str, Meta(max_length=100)]
Fields = TypeVar("Fields", bound=Struct)


class Work(Struct, rename="camel"):
    seconds: Annotated[float, Meta(ge=0, le=600, description="How long the work takes.")] = 0


class Export(Work):
    limit: Annotated[int, Meta(ge=1, description="How many leads to export.")] = 100
    max_credits: Annotated[int, Meta(ge=0, description="The most to spend.")] | None = None


class PastExport(Work):
    export_id: Id | None = None  # The latest, if absent.


class Suggestion(Work):
    query: Name = ""


class Search(Struct):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20
    category: Name = ""


class Purchase(Struct):
    credits: Annotated[int, Meta(ge=1, le=10**6)] = 1000


async def from_body(request: Request, shape: type[Fields]) -> Fields:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > LARGEST_BODY:
            raise ApiError(413, "request_too_large", f"The body is over {LARGEST_BODY} bytes.")
    try:
        sent = msgspec.json.Decoder(float_hook=_number).decode(body.strip() or b"{}")
        fields = msgspec.convert(sent, shape)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise ApiError(400, "invalid_request", f"The JSON body is wrong: {error}") from None
    # Other fields are ignored, but ignoring `max_credits` would spend what it meant to save.
    known = {name.lower(): name for name in shape.__struct_encode_fields__}
    for name in sent:
        if (meant := known.get(name.lower().replace("_", "").replace("-", ""), name)) != name:
            raise ApiError(400, "invalid_request", f"The field {name!r} is spelled {meant!r}.")
    return fields


def from_query(request: Request, shape: type[Fields]) -> Fields:
    return _from_text(request.query_params, shape, "query")


async def from_form(request: Request, shape: type[Fields]) -> Fields:
    return _from_text(QueryParams(await request.body()), shape, "form")


def _from_text(sent: QueryParams, shape: type[Fields], place: str) -> Fields:
    try:
        return msgspec.convert(dict(sent), shape, strict=False)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"The {place} is wrong: {error}") from None


def _number(text: str) -> int | float:
    """JSON has one kind of number, so 5.0 is as whole as 5."""
    number = float(text)
    return int(number) if number.is_integer() else number
