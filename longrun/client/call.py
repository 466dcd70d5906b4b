"""One call, from its first send to its final answer. Both clients run this and nothing else."""

import inspect
import math
import random
import time
from collections.abc import Callable, Mapping
from typing import TypeVar
from uuid import uuid4

import httpx2
import msgspec
from httpx2 import URL, Headers, Request, Response

from longrun import ConfigError
from longrun.client import answers
from longrun.client.api import Api
from longrun.client.errors import BadAnswer, CallError, CallTimeout, ConnectionFailed
from longrun.client.settings import CallOptions, FollowOptions
from longrun.client.wire import AsyncWire, BlockingWire
from longrun.core import checks
from longrun.core.idempotency import parse_key

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_NOT_ON_POLLS = (
    "content-",
    "if-",
    "idempotency-key",
    "last-event-id",
    "prefer",
    "range",
    "transfer-encoding",
)
_LONG_POLL = 30
_SHORTEST_HELD_POLL = 0.25
_LONGEST_BACKOFF = 5.0
_LONGEST_PAUSE = 86400.0

Error = TypeVar("Error", bound=CallError)


class Call:
    _reads_streams = False  # If so, a response that is one comes back unread.
    _poll_headers: Mapping[bytes, bytes] = {}
    _job_url: str | None = None
    _key: str | None = None
    _may_have_run = False
    _failures = 0
    _failing_since = 0.0

    def __init__(self, api: Api, wire: BlockingWire | AsyncWire, options: FollowOptions) -> None:
        if unknown := options.keys() - CallOptions.__optional_keys__:
            raise TypeError(f"there is no option {min(unknown)!r}")
        self._api = api
        self._wire = wire
        self._options = options
        timeout = options.get("timeout", api.timeout)
        self._timeout = math.inf if timeout is None else checks.seconds("timeout", timeout)
        self._deadline = time.monotonic() + self._timeout

    async def start(self, method: str, path: str | URL, options: CallOptions) -> Response:
        return await self._send(self._first_request(method, path, options), path, options)

    async def _send(self, request: Request, path: str | URL, options: CallOptions) -> Response:
        await self._wire.buffer(request)
        route = (request.method, str(path))
        may_resend = (
            request.method in _SAFE_METHODS
            or options.get("honours_keys")
            or self._api.is_job_route(route)
        )
        was_redirected = False
        while True:
            response, error = await self._exchange(request)
            status = None if response is None else answers.job_status(response)
            if status is not None:
                self._api.learn_job_route(route)
                may_resend = True

            if response is None or error is not None:
                if response is not None and response.status_code == 410:
                    raise self._lost(error)
                if not (may_resend or isinstance(error, _NEVER_SENT)):
                    raise self._lost(error, " The request may have run, so it was not resent.")
                if not await self._waited_out(error):
                    raise self._lost(error)
            elif self._reads_streams and answers.stream_type(response):
                return response
            elif live := answers.live_job_url(response):  # Only a poll tells if it ends whole.
                return await self.follow(live)
            elif status == "running":
                return await self.follow(await self._report(response), response)
            elif not was_redirected and (target := answers.slash_redirect(response)):
                request.url, was_redirected = target, True
            elif status is not None:
                return response  # The job's own answer, even if that is a 202, a 429 or a 504.
            elif response.status_code == 202 and answers.claims_to_be_running(response):
                raise self._error(BadAnswer, "The server's 202 is malformed: it has no job id.")
            else:
                is_passing = answers.is_refusal(response) or (
                    may_resend and response.status_code in answers.GATEWAY_FAILURES
                )
                if not (is_passing and await self._waited_out(response)):
                    return response

    async def follow(self, url: URL, accepted: Response | None = None) -> Response:
        """Poll until the job ends. Nothing here ever sends the first request again."""
        self._job_url = str(url)
        given = Headers(self._options.get("headers")).items()
        headers = Headers([it for it in given if not it[0].startswith(_NOT_ON_POLLS)])
        headers.update({"accept": "*/*"})  # Not a stream's type, unless that is wanted.
        headers.update(self._poll_headers)
        longest = 1 if self._options.get("on_progress") else _LONG_POLL
        if accepted is not None and "preference-applied" not in accepted.headers:
            await self._pause_as_told(accepted)
        while True:
            headers["prefer"] = f"wait={1 if self._failures else longest}"
            asked_at = time.monotonic()
            response, error = await self._exchange(
                self._wire.http.build_request("GET", url, headers=headers)
            )
            if response is None or error is not None:
                longest = max(1, longest // 2)  # A proxy's patience may be shorter than the poll.
                if not await self._waited_out(error):
                    raise self._lost(error)
            elif self._reads_streams and answers.stream_type(response):
                return response
            elif (status := answers.job_status(response)) == "running":
                self._failures = 0
                was_held = time.monotonic() - asked_at >= _SHORTEST_HELD_POLL
                await self._report(response)
                if not (was_held and "preference-applied" in response.headers):
                    await self._pause_as_told(response)
            elif status:
                return response
            elif response.is_server_error or response.status_code in (408, 429):
                if response.status_code == 504:
                    longest = max(1, longest // 2)
                if not await self._waited_out(response):
                    message = f"Polls keep getting {response.status_code}."
                    raise self._error(ConnectionFailed, message)
            elif response.is_client_error:
                return response
            else:
                message = f"A poll got a {response.status_code} that is not about a longrun job."
                raise self._error(BadAnswer, message)

    def _first_request(self, method: str, path: str | URL, options: CallOptions) -> Request:
        request = self._wire.http.build_request(
            method,
            self._api.url_of(path),
            params=options.get("params"),
            headers=options.get("headers"),
            json=options.get("json"),
            content=options.get("content"),
            data=options.get("data"),
            files=options.get("files"),
        )
        headers, key = request.headers, options.get("idempotency_key")
        if key is None and "idempotency-key" in headers:
            self._key = headers["idempotency-key"]
        else:
            self._key = str(uuid4()) if key is None else parse_key(str(key))
            headers["Idempotency-Key"] = self._key
        # Until the job has a URL a lost connection may be beyond repair, so ask for one early.
        if "prefer" not in headers:
            headers["Prefer"] = "wait=1" if self._timeout >= 2 else "wait=0"
        return request

    async def _exchange(self, request: Request) -> tuple[Response | None, Exception | None]:
        """With both a response and an error, the body was cut short."""
        if self._deadline < math.inf:
            left, usual = self._time_left(), self._wire.http.timeout.as_dict()
            request.extensions["timeout"] = {it: min(usual[it] or left, left) for it in usual}
        response = None
        try:
            response = await self._wire.send(request, self._deadline)
            if live := answers.live_job_url(response):
                await self._learn(str(live))
            if live and not self._reads_streams:
                await self._wire.close(response)
            elif not (self._reads_streams and answers.stream_type(response)):
                await self._wire.read(response, self._deadline)
        except httpx2.LocalProtocolError:  # Its text would quote a header, perhaps a credential.
            raise ConfigError("the method or a header is not valid in HTTP") from None
        except httpx2.DecodingError as error:
            self._may_have_run = True
            raise self._error(BadAnswer, f"The answer cannot be decoded: {error}.") from error
        except (httpx2.TransportError, TimeoutError) as error:
            self._may_have_run |= not isinstance(error, _NEVER_SENT)
            self._time_left()
            return response, error
        self._may_have_run = self._may_have_run or not answers.is_refusal(response)
        if response.status_code not in (502, 504):
            self._api.has_answered = True
        return response, None

    async def _report(self, response: Response) -> URL:
        try:
            update = answers.read_update(response)
        except (ValueError, RecursionError, msgspec.DecodeError, httpx2.InvalidURL) as error:
            raise self._error(BadAnswer, f"The server's 202 is malformed: {error}.") from None
        url = URL(update.job_url)
        if not self._api.owns(url):
            message = f"The server's 202 points to another origin, which was not called: {url}"
            raise self._error(BadAnswer, message)
        await self._learn(update.job_url)
        await self._tell(self._options.get("on_progress"), update)
        return url

    async def _learn(self, job_url: str) -> None:
        if self._job_url is None:
            self._job_url = job_url
            await self._tell(self._options.get("on_job"), job_url)

    async def _waited_out(self, cause: Response | Exception | None) -> bool:
        """Pause before another try, or say that there is no point in one."""
        now = time.monotonic()
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        backoff = min(_LONGEST_BACKOFF, 0.1 * 2 ** min(self._failures, 10)) * random.uniform(0.5, 1)
        told = answers.retry_after(cause) if isinstance(cause, Response) else None
        pause = told or backoff
        if now + (told or 0) >= self._failing_since + self._api.retry_for:
            return False
        if told and now + told >= self._deadline and self._job_url is None:
            return False  # The refusal says more than a timeout would.
        await self._tell(self._options.get("on_retry"), cause, pause)
        await self._wire.sleep(min(pause, self._time_left()))
        return True

    async def _pause_as_told(self, response: Response) -> None:
        told = answers.retry_after(response)
        pause = 1.0 if told is None else min(max(told, _SHORTEST_HELD_POLL), _LONGEST_PAUSE)
        await self._wire.sleep(min(pause, self._time_left()))

    async def _tell(self, listener: Callable[..., object] | None, *news: object) -> None:
        if listener is not None and inspect.isawaitable(result := listener(*news)):
            await result

    def _time_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise self._error(CallTimeout, f"There was no final answer in {self._timeout:g} s.")
        return left

    def _lost(self, cause: Exception | None, note: str = "") -> CallError:
        what = "Cannot connect" if isinstance(cause, _NEVER_SENT) else "The connection failed"
        why = str(cause).rstrip(".") or type(cause).__name__
        error = self._error(ConnectionFailed, f"{what}: {why}.{note}")
        error.__cause__ = cause
        return error

    def _error(self, kind: type[Error], message: str) -> Error:
        where = f" The job is at {self._job_url}" if self._job_url else ""
        error = kind(message + where, self._job_url, self._key)
        error.may_have_run = self._may_have_run or self._job_url is not None
        return error
