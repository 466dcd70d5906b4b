"""Sends input at and far past each limit, under caps on memory and processor time."""

import resource
from functools import partial
from itertools import repeat

from longrun import ConfigError, Limit, Longrun, Route, bearer_token
from longrun.http.sameness import LARGEST_PARSED_BODY
from tests.http.harness import TOKENS, Api, App, Reply
from tests.http.harness.stacks import asgi_stack, wsgi_stack

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}
PARTS = {"Content-Type": "multipart/form-data; boundary=b"}


def array_of(item):
    return b"[" + item * (LARGEST_PARSED_BODY // len(item) - 1) + b"0]"


def bodies():
    yield b"[" * (4 * MIB) + b"]" * (4 * MIB), JSON
    yield b'{"a":' * MIB, JSON
    yield b"9" * (8 * MIB), JSON
    yield b"1e" + b"9" * MIB, JSON
    yield b"[1e999999999999, 0." + b"0" * MIB + b"1]", JSON
    yield array_of(b"{},"), JSON
    yield b"--b\r\n\r\n\r\n" * MIB, PARTS
    yield b"\r\0" * (8 * MIB), PARTS


def header_sets():
    yield [("Prefer", '"\\' * MIB)]
    yield [("Prefer", "a," * 2000)]
    yield [("Content-Type", "multipart/mixed" + "; " * MIB)]
    yield [("X-Forwarded-For", "127.0.0.1," * MIB)]
    yield [("Cookie", "a=b;" * 100_000)]
    yield [(f"X-{number}", "a") for number in range(50_000)]


def serving(stack, check):
    async def answer_and_forget(call):
        app.calls.clear()
        return Reply()

    app = App()
    app.handler = answer_and_forget
    longrun = Longrun(
        "memory://",
        identify=bearer_token(TOKENS.__getitem__),
        routes=[Route("/*")],
        limits=[Limit("999/second", per="ip")],
        trusted_proxies="127.0.0.1",
    )
    with stack(app, longrun) as send:
        check(Api(longrun, send))


def check_bodies(api):
    for body, headers in bodies():
        assert api.post(body=body, headers=headers).status == 200, body[:20]
    # Each of these alone takes half of the memory allowed.
    costliest = array_of(b"1e64,")
    at_once = [api.later(api.post, body=costliest, headers=JSON) for _ in range(3)]
    assert [it.result().status for it in at_once] == [200] * 3


def check_the_rest(api):
    for headers in header_sets():
        assert api.post(headers=headers).status == 200
        assert api.post(headers=headers, token="unknown").status == 503
    assert api.post("/a" * 200_000 + "?" + "a=1&" * 200_000).status == 200
    assert api.post(key="k" * MIB).status == 400
    assert api.get("/jobs?cursor=" + "9" * MIB).status == 400
    assert api.post(pieces=repeat(b"x" * MIB)).status == 413


def check_settings():
    for make in (partial(Limit, "1" * MIB), partial(Route, "/<a(" + "(" * MIB)):
        try:
            make()
        except ConfigError:
            continue
        raise AssertionError("a wrong setting was accepted")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (900 * MIB, 900 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    serving(wsgi_stack, check_bodies)
    serving(wsgi_stack, check_the_rest)
    serving(partial(asgi_stack, "asyncio"), check_the_rest)
    check_settings()
