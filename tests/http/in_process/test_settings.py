"""A wrong setting raises at construction, and names itself."""

from datetime import timedelta
from functools import partial

import pytest

from longrun import (
    Caller,
    Capacity,
    ConfigError,
    Kind,
    Limit,
    Longrun,
    Route,
    api_key_header,
    asgi,
    bearer_token,
    single_account,
    wsgi,
)

service = partial(Longrun, store="memory://", identify=single_account())


async def is_async(_):
    return None


WRONG = {
    service: {
        "store": ["longrun.db", "mysql://db", None],
        "identify": [None, single_account, {"token": "acme"}],
        "routes": [
            ["POST /exports"],
            [Route("/a/{id}"), Route("/a/:name")],
            [Route("/a", Kind("k")), Route("/b", Kind("k", keep=1))],
        ],
        "limits": [
            "5/minute",
            [Limit("1/s", name="a"), Limit("2/s", name="a")],
            [Capacity(1, on="/a"), Capacity(2, on="/a")],
        ],
        "jobs_path": ["/", "jobs", "/jobs/{id}", "/jobs/*"],
        "header_prefix": ["X:", None],
        "wait": [-1, 91, "75", float("nan"), True],
        "poll_wait": [91],
        "deadline": [0, float("inf")],
        "retry_after": [-1],
        "grace": [None],
        "max_request_bytes": [0, "32MB", 1.5],
        "trusted_proxies": ["*", ["proxy.test"], True],
        "namespace": ["", "a{b}"],
        "max_finished": [0],
        "evict": ["fifo"],
        "lease": [0],
        "drain": [-1],
        "max_jobs": [None],
        "max_result_bytes": [-1],
        "on_event": ["log", is_async],
        "clock": [lambda: 0],
    },
    partial(Kind, name="export"): {
        "name": ["", "a\nb", None],
        "max_running": [0],
        "keep": [0, "1h"],
        "remember": [-1],
        "cancellable": ["no"],
        "timeout": [0],
    },
    partial(Route, "/a"): {
        "kind": ["export"],
        "frees_key": [402, is_async],
        "expired_message": [7],
        "require_key": ["yes"],
        "vary": [None, ["a b"], ["HTTP_X_SHOP"]],
    },
    partial(Limit, rate="5/minute"): {
        "rate": [5, "often"],
        "per": ["user"],
        "on": [[], 7],
        "exempt": [None],
        "burst": [0],
        "refill": ["fixed"],
        "cost": [0, 6],
        "name": [" "],
    },
    partial(Capacity, slots=1, on="/a"): {"slots": [0], "error": [""], "retry_after": ["1"]},
    partial(api_key_header, name="X-Key", lookup={}): {"name": ["X Key"], "lookup": [{"token"}]},
    partial(Caller, account="acme"): {"account": ["", None, object()], "credential": [b"token"]},
}


@pytest.mark.parametrize(
    ("make", "setting", "values"),
    [pytest.param(make, *it, id=it[0]) for make, wrong in WRONG.items() for it in wrong.items()],
)
def test_a_wrong_setting_is_named(make, setting, values):
    make()
    for value in values:
        with pytest.raises(ConfigError, match=rf"\b{setting}\b"):
            make(**{setting: value})


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda: service(routes=[Route("POST /jobs/import")]), "set jobs_path"),
        (lambda: Limit(lambda caller: "1/s"), "needs name="),
        (lambda: Limit("1/s", per=id), "needs name="),
        (lambda: service(limits=[Limit(is_async, name="plan")]), "not be async"),
        (lambda: wsgi.LongrunMiddleware(id, service(identify=bearer_token(is_async))), "not async"),
        (lambda: asgi.LongrunMiddleware(service(), id), "after the app"),
    ],
)
def test_settings_that_do_not_go_together_name_the_cure(make, cure):
    with pytest.raises(ConfigError, match=cure):
        make()


def test_a_misspelled_setting_gets_a_suggestion():
    with pytest.raises(TypeError, match="did you mean max_finished"):
        service(max_finish=5)


def test_settings_may_be_typed_loosely():
    longrun = service(
        wait=timedelta(minutes=1), evict=" LRU", header_prefix="Acme", routes=Route("/a")
    )
    assert (longrun.wait, longrun.expose_headers[0], len(longrun.routes)) == (60, "Acme-Job-Id", 1)
    assert Limit("5 per Min", per="IP").name == Limit("5/60s", per="ip").name


def test_default_waits_shrink_to_fit_a_shorter_deadline():
    longrun = service(deadline=30)
    assert (longrun.wait, longrun.poll_wait) == (25, 25)
