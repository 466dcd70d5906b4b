"""Words an HTTP answer as a tool's result."""

import json
from base64 import b64encode
from email.message import EmailMessage
from typing import Any

from mcp_types import (
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    TextContent,
)

from longrun.mcp.exchange import Reply
from longrun.mcp.relay import Relay

# Not 303, which says that the work is done.
_REDIRECTS = (301, 302, 307, 308)
_TEXT_TYPES = ("json", "xml", "yaml", "json-seq", "/javascript", "/sql")


def result_of(reply: Reply, relay: Relay) -> CallToolResult:
    job_id = relay.job_id(reply)
    if relay.job_status(reply) == "running":
        result = _structured(_running(reply))
    elif reply.status >= 400 or reply.status in _REDIRECTS:
        result = _structured(_refusal(reply, job_id), is_error=True)
    elif reply.is_too_large or not reply.body:
        result = _structured(_without_body(reply, job_id and relay.status_url(job_id), job_id))
    else:
        result = CallToolResult(content=[_content(reply, job_id)])
        if (fields := reply.fields) is not None:
            result.structured_content = fields
    result.meta = {"longrun/httpStatus": reply.status}
    if job_id:
        result.meta["longrun/jobId"] = job_id
    return result


def error_result(code: str, message: str) -> CallToolResult:
    return _structured({"error": code, "message": message}, is_error=True)


def _structured(fields: dict[str, Any], is_error: bool = False) -> CallToolResult:
    text = TextContent(text=json.dumps(fields, ensure_ascii=False))
    return CallToolResult(content=[text], structured_content=fields, is_error=is_error)


def _running(reply: Reply) -> dict[str, Any]:
    message = (
        "The work is still running. Do not start it again: call get_job with this jobId, "
        "and with a wait so that it answers when the work ends."
    )
    return {**(reply.fields or {}), "message": message}


def _refusal(reply: Reply, job_id: str | None) -> dict[str, Any]:
    fields = reply.fields or {
        "error": f"http_{reply.status}",
        "message": _text(reply) or f"The route answered {reply.status}.",
    }
    if job_id:
        fields.setdefault("jobId", job_id)
    if "location" in reply.headers:
        fields.setdefault("location", reply.headers["location"])
    if retry_after := reply.headers.get("retry-after"):
        in_seconds = retry_after.isdecimal()
        fields.setdefault("retryAfter", int(retry_after) if in_seconds else retry_after)
        fields["retry"] = f"Call again {f'in {retry_after} s' if in_seconds else 'after that'}."
    return fields


def _without_body(reply: Reply, status_url: str | None, job_id: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"status": "completed"}
    if job_id:
        fields |= {"jobId": job_id, "statusUrl": status_url}
    if "location" in reply.headers:
        fields["location"] = reply.headers["location"]
    if reply.is_too_large:
        advice = f"Download it with GET {status_url}." if job_id else "Ask for less."
        fields["bytes"] = reply.size
        fields["message"] = f"The work is done, but its answer is too large to show. {advice}"
    return fields


def _content(reply: Reply, job_id: str | None) -> ContentBlock:
    if (text := _text(reply)) is not None:
        return TextContent(text=text)
    media_type, data = reply.media_type, b64encode(reply.body).decode()
    if media_type.startswith("image/"):
        return ImageContent(data=data, mime_type=media_type)
    uri = f"longrun://answers/{job_id or 'direct'}"
    return EmbeddedResource(
        resource=BlobResourceContents(uri=uri, blob=data, mime_type=media_type or None)
    )


def _text(reply: Reply) -> str | None:
    media_type = reply.media_type
    if media_type and not media_type.startswith("text/") and not media_type.endswith(_TEXT_TYPES):
        return None
    declared = EmailMessage()
    declared["content-type"] = reply.headers.get("content-type", "")
    try:
        return reply.body.decode(declared.get_content_charset("utf-8"))
    except (LookupError, UnicodeError):
        return None
