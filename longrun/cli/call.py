"""`longrun call`: one request, followed to its final answer."""

import json
import os
import re
import sys
from collections.abc import Iterator
from http import HTTPMethod
from pathlib import Path
from typing import Annotated

import typer
from httpx2 import Response

from longrun import ConfigError
from longrun.cli.progress_bar import ProgressBar
from longrun.cli.terminal import complain, printable
from longrun.client import BadAnswer, CallError, CallOptions, Client, Event, NoStream
from longrun.client.answers import explanation

_URL = re.compile(r"(?:([^/:]*)://)?([^/?#]*)(.*)", re.DOTALL)
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


def call(
    method: Annotated[str, typer.Argument(help="Such as GET or POST.")],
    url: Annotated[str, typer.Argument(help="A route, or with GET the URL of a job to resume.")],
    body: Annotated[
        str | None,
        typer.Option("--json", metavar="BODY", help="JSON, @FILE, or - for standard input."),
    ] = None,
    token: Annotated[
        str | None, typer.Option(envvar="LONGRUN_TOKEN", help="The bearer credential.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", help="'Name: value'. May be repeated.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a successful body to this file.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(help="The idempotency key. By default, a new one.")
    ] = None,
    honours_keys: Annotated[
        bool, typer.Option("--honours-keys", help="This is a job route: resending is safe.")
    ] = False,
    timeout: Annotated[float | None, typer.Option(help="Give up after so many seconds.")] = None,
    retry_for: Annotated[
        float | None, typer.Option(help="Seconds for which to ride out an outage or refusals.")
    ] = None,
) -> None:
    """Call an API, show the job's progress, and write out the final answer.

    The exit status is 0 for a 2xx; 3, 4 or 5 for a 3xx, 4xx or 5xx; and 1 without an answer.

    It is 2 for a wrong argument, and 130 after Ctrl-C, which leaves the job running.

    A pipe or a file gets the body as it is. On a terminal, control characters are spelled out.
    """
    method = method.strip().upper()
    if method not in {*HTTPMethod, "QUERY"}:
        raise ConfigError(f"{method!r} is not an HTTP method: write longrun call METHOD URL")
    origin, path = _split(url)
    headers = {"content-type": "application/json"} if body is not None else {}
    headers |= dict(map(_header, header or ()))
    content = None if body is None else _json_body(body)
    output = None if output == Path("-") else output
    if output is not None:
        _check_writable(output)

    bar = ProgressBar(sys.stderr)
    options = CallOptions(
        content=content,
        headers=headers,
        idempotency_key=key,
        honours_keys=honours_keys,
        on_progress=bar.show,
        on_retry=bar.retrying,
        on_job=bar.note_job,
    )
    try:
        with Client(origin, token or None, timeout=timeout, retry_for=retry_for) as client, bar:
            if output is not None:
                response = client.request(method, path, **options)
            elif (other := _print_events(client.stream(method, path, **options), bar)) is None:
                return
            else:
                response = other
            if response.is_success:
                bar.complete()
    except CallError as error:
        is_open = error.may_have_run and not (error.job_url or isinstance(error, BadAnswer))
        hint = f" If it is a job route, repeat it with --key {error.idempotency_key}"
        complain(f"{error}{hint if is_open else ''}")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        if bar.job_url:
            complain(f"The job goes on. Resume with: longrun call GET {bar.job_url}")
        raise typer.Exit(130) from None
    _deliver(response, output)


def _print_events(events: Iterator[Event], bar: ProgressBar) -> Response | None:
    """Return the answer if it is not a stream."""
    has_begun = False
    try:
        for event in events:
            bar.stop()
            has_begun = True
            if sys.stdout.isatty():
                print(printable(event.data, keep="\n\t"))
            else:
                sys.stdout.buffer.write(event.raw)
            sys.stdout.flush()
    except NoStream as error:
        if not has_begun:
            return error.response
        complain(f"The stream broke{explanation(error.response)}")
        raise typer.Exit(4 if error.response.is_client_error else 5) from None
    return None


def _deliver(response: Response, output: Path | None) -> None:
    if response.status_code == 202 and not any(it.endswith("job-id") for it in response.headers):
        raise BadAnswer(
            "The server answered 202 but named no longrun job, so it cannot be followed."
        )
    if response.is_success and output is not None:
        output.write_bytes(response.content)
    elif sys.stdout.isatty():
        text = printable(response.text.replace("\r\n", "\n"), keep="\n\t")
        print(text, end="\n" if text and not text.endswith("\n") else "")
    else:
        sys.stdout.buffer.write(response.content)
    sys.stdout.flush()
    if not response.is_success:
        complain(f"{response.status_code} {response.reason_phrase}{explanation(response)}")
        raise typer.Exit(min(response.status_code // 100, 5))


def _split(url: str) -> tuple[str, str]:
    """The origin and the rest. Only a loopback address may leave out its scheme."""
    parts = _URL.fullmatch(url.strip())
    assert parts
    scheme, host, path = parts.groups()
    if scheme is None and _LOOPBACK.fullmatch(host):
        scheme = "http"
    return f"{scheme}://{host}" if scheme else "", "/" + path.removeprefix("/")


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not (colon and name.strip() and line.isascii()):
        raise ConfigError("--header must be 'Name: value', in ASCII")
    return name.strip().lower(), value.strip()


def _json_body(body: str) -> bytes:
    """The bytes as they were given, so that no number is rounded."""
    if body in ("-", "@-"):
        content = sys.stdin.buffer.read()
    else:
        content = Path(body[1:]).read_bytes() if body.startswith("@") else os.fsencode(body)
    try:
        json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"--json is not valid JSON: {error}") from None
    return content.removeprefix(b"\xef\xbb\xbf")


def _check_writable(file: Path) -> None:
    """Before the call, so that no paid answer is left with nowhere to go."""
    target = file if file.exists() else file.parent
    if file.is_dir() or not file.parent.is_dir() or not os.access(target, os.W_OK):
        raise ConfigError(f"cannot write {file}: name a file in a folder that is writable")
