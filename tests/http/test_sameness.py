"""What a key looks like, and what headers and forms mean for a repeat."""

import pytest

from longrun import Kind, Route
from tests.http.harness import KEY, on_memory

INVALID = (400, "invalid_idempotency_key")
REUSED = (409, "idempotency_key_reused")
ROOMY = Kind("export", max_running=50)


def urlencoded(fields):
    body = "&".join(f"{name}={value}" for name, value in fields)
    return {"body": body.encode(), "headers": {"Content-Type": "application/x-www-form-urlencoded"}}


def multipart(fields):
    parts = (
        f'--edge\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'
        for name, value in fields
    )
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    return {"body": f"{''.join(parts)}--edge--\r\n".encode(), "headers": headers}


@on_memory
def test_keyless_requests_that_differ_in_a_header_or_a_cookie_get_their_own_answers(serve, app):
    api = serve(ROOMY)
    variants = [
        {},
        *({name: value} for name in ("X-Shop", "X-Unheard-Of") for value in "12"),
        *({"Accept-Language": it} for it in ("de", "fr")),
        *({"Cookie": it} for it in ("cart=1", "cart=2")),
        {"HX-Target": "cart"},
    ]
    app.hold()
    job_ids = [api.start(headers=it) for it in variants]
    assert len(set(job_ids)) == len(variants)
    assert [api.start(headers=it) for it in variants] == job_ids
    app.release()
    assert len({api.outcome(it).body for it in job_ids}) == len(variants)


@on_memory
def test_what_changes_with_each_attempt_does_not_part_keyless_twins(serve, app):
    def attempt(number):
        return {
            "traceparent": f"00-{number:032}-{number:016}-01",
            "X-Request-Id": f"request-{number}",
            "X-Amzn-Trace-Id": f"Root=1-{number}",
            "X-Stainless-Retry-Count": str(number),
            "X-Forwarded-For": f"192.0.2.{number}",
            "X-Varnish": str(number),
            "Via": f"1.1 proxy-{number}",
        }

    api = serve(ROOMY)
    app.hold()
    job_id = api.start(headers=attempt(1))
    assert api.post(headers=attempt(2), prefer="wait=0").job_id == api.start() == job_id


def test_a_route_that_does_not_join_still_honours_keys(serve, app):
    api = serve(routes=[Route("POST /exports", join=False)])
    app.hold()
    assert api.start() != api.start()
    assert api.start(key=KEY) == api.start(key=KEY)


@on_memory
def test_a_key_is_bound_to_the_headers_that_pick_a_tenant(api):
    names = "X-Tenant-Id X-Org X-Organisation-Id OpenAI-Organization Stripe-Account X-Project-Id"
    names += " X-Forwarded-Host X-On-Behalf-Of X-Impersonate-User X-Branch-Id X-Environment"
    for name in f"{names} X-Shop-Domain X-Workspace Team-Id X-Company-Id".split():
        key = f"key-for-{name}"
        api.post(key=key, headers={name: "1"})
        assert api.post(key=key, headers={name: "1"}).replayed, name
        assert api.post(key=key, headers={name: "2"}).status == 409, name
        assert api.post(key=key).status == 409, name


def test_the_refusal_of_another_tenants_request_says_that_a_header_differs(api):
    api.post(key=KEY, headers={"X-Tenant-Id": "1"})
    other_tenant = api.post(key=KEY, headers={"X-Tenant-Id": "2"})
    assert other_tenant.status == 409
    assert other_tenant.error == REUSED
    assert "header" in other_tenant.json()["message"]
    assert api.post(key=KEY, headers={"X-Tenant-Id": "1"}).replayed


@on_memory
def test_other_headers_make_no_difference_to_a_key(api):
    names = ("X-Varnish", "X-Unheard-Of", "Accept-Language", "X-Workshop")
    answers = [api.post(key=KEY, headers=dict.fromkeys(names, it)) for it in "123"]
    assert [it.replayed for it in answers] == [False, True, True]


@on_memory
def test_a_key_may_come_in_either_header_or_the_same_in_both(api, app):
    other = {"X-Idempotency-Key": KEY}
    api.post(headers=other)
    assert api.post(headers=other).replayed
    assert api.post(key=KEY).replayed
    assert api.post(key=KEY, headers=other).replayed
    assert api.post(key=f'"{KEY}"', headers=other).replayed
    assert api.post(key="key-0002", headers=other).error == INVALID
    assert app.runs == 1


def test_a_key_is_up_to_255_visible_characters(api, app):
    keys = ["order:12345:export", "1", "k" * 155, "k" * 255, "{a}/*?[b]%00'\\|=+~"]
    for number, key in enumerate(keys, 1):
        assert api.post(key=key).json() == api.post(key=key).json() == {"run": number}, key
    assert api.post(key=f'"{"k" * 255}"').replayed
    for key in ("", '""', "k" * 256, "with space", "caf\xe9"):
        assert api.post(key=key).error == INVALID, key
    assert app.runs == len(keys)


@on_memory
def test_key_pattern_narrows_the_whole_key_and_never_widens_it(serve, app):
    api = serve(key_pattern=r"order-[0-9 ]+")
    for key in (KEY, "order-7x", "my-order-7", "order-7 7"):
        assert api.post(key=key).error == INVALID, key
    assert api.post(key="order-7").json() == api.post(key='"order-7"').json() == {"run": 1}


@on_memory
@pytest.mark.parametrize(
    ("form", "size"), [(urlencoded, 1), (multipart, 1), (multipart, 1_500_000)]
)
def test_only_the_order_of_one_fields_values_counts_in_a_form(api, form, size):
    first, second, text = ("tag", "a"), ("tag", "b"), ("text", "x" * size)
    api.post(key=KEY, **form([first, second, text]))
    assert api.post(key=KEY, **form([text, first, second])).replayed
    assert api.post(key=KEY, **form([first, text, second])).replayed
    assert api.post(key=KEY, **form([second, first, text])).error == REUSED
    assert api.post(key=KEY, **form([first, second, second, text])).error == REUSED
    assert api.post(key=KEY, **form([first, second, ("note", text[1])])).error == REUSED
