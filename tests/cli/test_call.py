import os
import pty
import re
import signal
import subprocess

import pytest
from starlette.responses import JSONResponse, Response

from longrun.demo.server import Server
from tests.cli.conftest import LONGRUN, one_line
from tests.support.processes import free_port

TOKEN = ("--token", "smbk_acme_1")
HOSTILE = "\x1b]0;owned\x07\x9b2J\u202e[/red]"
JOB = {"X-Job-Id": "a" * 32, "X-Job-Status": "running", "Location": "/done", "Retry-After": "0"}
ODD_ANSWERS = {
    "/bare": Response("later", 202),
    "/malformed": Response("<html>", 202, JOB),
    "/own": Response("mine", 202, {"X-Job-Id": "a" * 32}),
    "/binary": Response(b"\xff\x1b\r\n"),
    "/moved": Response(None, 301, {"Location": "/there"}),
    "/hostile": JSONResponse({"jobId": "a", "progress": {"label": HOSTILE}}, 202, JOB),
    "/done": Response(
        f'{{"message": "\\u001b[2J"}}{HOSTILE}', 500, JOB | {"X-Job-Status": "failed"}
    ),
    "/failed": JSONResponse({"message": HOSTILE + "\nsecond line"}, 500),
}


@pytest.fixture(scope="module")
def odd_url():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await ODD_ANSWERS[scope["path"]](scope, receive, send)

    with Server(app).in_background() as url:
        yield url


def test_progress_goes_to_stderr_and_the_body_to_stdout(longrun, demo_url, monkeypatch):
    monkeypatch.setenv("LONGRUN_TOKEN", "smbk_acme_1")
    export = demo_url.removeprefix("http://") + "/api/v1/leads/export"
    result = longrun("call", "post", export, "--json", '{"limit": 9, "seconds": 2}')
    assert (result.status, len(result.out.splitlines())) == (0, 10)
    assert "Exporting leads [####################] 9/9" in result.err


def test_a_file_gets_a_success_and_is_spared_an_error(longrun, demo_url, tmp_path):
    csv, body = tmp_path / "leads.csv", tmp_path / "body.json"
    body.write_text('{"limit": 2}')
    command = ("call", "POST", f"{demo_url}/api/v1/leads/export", "-o", csv, "--key", "one-export")
    assert longrun(*command, *TOKEN, "--json", f"@{body}").out == b""
    refused = longrun(*command, "-H", "authorization: Bearer smbk_acme_2")
    assert (refused.status, one_line(refused)[:21]) == (4, "longrun: 409 Conflict")
    assert len(csv.read_text().splitlines()) == 3


def test_ctrl_c_says_how_to_resume(longrun, demo_url):
    export = f"{demo_url}/api/v1/leads/export"
    command = [*LONGRUN, "call", "POST", export, *TOKEN, "--json", '{"seconds": 2.5}']
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline()
        process.send_signal(signal.SIGINT)
        resume = re.search(r"Resume with: longrun (.*)", process.stderr.read())[1].split()
    assert process.returncode == 130
    assert len(longrun(*resume, *TOKEN).out.splitlines()) == 101


@pytest.mark.parametrize(
    "path, status, body",
    [("/own", 0, b"mine"), ("/binary", 0, b"\xff\x1b\r\n"), ("/moved", 3, b"")],
)
def test_the_exit_status_follows_the_answer(longrun, odd_url, path, status, body):
    result = longrun("call", "POST", odd_url + path)
    assert (result.status, result.out) == (status, body)


@pytest.mark.parametrize(
    "args, cause",
    [
        ("POST {}/bare", "no longrun job"),
        ("POST {}/malformed", "malformed"),
        ("POST {}/failed", r"500 Internal Server Error: \x1b]0;owned"),
        ("POST not-a-url", "http://"),
        ("POST {}/\udcff", "malformed"),
        ("POST ftp://127.0.0.1/x", "http://"),
        ("POST http://127.0.0.1:port/x", "malformed"),
        ("{}/own POST", "not an HTTP method"),
        ("POST {}/own --json nope", "not valid JSON"),
        ("POST {}/own --json @missing.json", "missing.json"),
        ("POST {}/own -H nocolon", "Name: value"),
        ("POST {}/own -H a(b:c", "header"),
        ("POST {}/own --key café", "1 to 255"),
        ("POST {}/own --timeout -1", "timeout"),
        ("POST {}/own -o no/such/folder.csv", "cannot write"),
    ],
)
def test_bad_input_gets_one_line(longrun, odd_url, args, cause):
    assert cause in one_line(longrun("call", *args.format(odd_url).split()))


def test_a_closed_port_gets_one_line(longrun):
    result = longrun("call", "POST", f"http://127.0.0.1:{free_port()}", "--retry-for", 0.1)
    assert "Cannot connect" in one_line(result)


def test_a_server_cannot_drive_a_real_terminal(odd_url):
    screen, device = pty.openpty()
    command, env = [*LONGRUN, "call", "POST", f"{odd_url}/hostile"], {**os.environ, "TERM": "xterm"}
    status = subprocess.call(command, stdout=device, stderr=device, env=env)
    os.close(device)
    shown = b""
    try:
        while piece := os.read(screen, 65536):
            shown += piece
    except OSError:  # How Linux says that a terminal has no more to read.
        pass
    os.close(screen)
    text = shown.decode()
    assert status == 5
    assert "━" in text
    assert text.count(r"\x1b]0;owned\x07\x9b2J\u202e[/red]") >= 2
    assert not re.search("\x1b]|[\x07\x9b\u202e]", text)
