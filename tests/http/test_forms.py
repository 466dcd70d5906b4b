"""A form's key field."""

import pytest

from longrun import Route, single_account
from tests.http.harness import on_memory
from tests.http.harness.browser import Browser

pytestmark = on_memory


@pytest.fixture
def browser(serve):
    return Browser(serve(identify=single_account()))


def test_the_same_values_get_the_first_answer_and_others_are_new_work(browser, app):
    first = browser.submit(idempotency_key="k", amount="5 €", csrfmiddlewaretoken="a")
    browser.cookies["session"] = "changed"
    again = browser.submit(csrfmiddlewaretoken="b", amount="5 €", idempotency_key="k")
    assert (again.body, again.replayed) == (first.body, True)
    others = [
        browser.submit(idempotency_key="k", amount="6 €"),
        browser.submit(idempotency_key="k2", amount="5 €"),
        browser.submit("/exports?to=bob", idempotency_key="k", amount="5 €"),
        browser.submit("/reports/1", idempotency_key="k", amount="5 €"),
        browser.submit(idempotency_key="", amount="5 €"),
        browser.submit(idempotency_key="", amount="5 €"),
    ]
    assert [it.json()["run"] for it in others] == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("size", [10, 3 << 20])
def test_files_are_among_its_values(browser, size):
    def upload(boundary, token, name, content):
        parts = [
            b'name="file"; filename="%s"\r\n\r\n%s' % (name, b"x" * size + content),
            b'name="csrf_token"\r\n\r\n' + token,
            b'name="idempotency_key"\r\n\r\nk',
        ]
        head = b"--%s\r\nContent-Disposition: form-data; " % boundary
        body = b"".join(head + it + b"\r\n" for it in parts) + b"--%s--\r\n" % boundary
        kind = {"Content-Type": f"multipart/form-data; boundary={boundary.decode()}"}
        return browser.request("POST", "/exports", kind, body=body).json()["run"]

    assert upload(b"one", b"a", b"a.csv", b"1") == upload(b"two", b"b", b"a.csv", b"1") == 1
    assert (upload(b"one", b"a", b"a.csv", b"2"), upload(b"one", b"a", b"b.csv", b"1")) == (2, 3)


def test_a_form_that_is_sent_by_get_has_its_key_in_the_url(browser):
    urls = ["/reports/1?idempotency_key=k&y=1", "/reports/1?y=1&idempotency_key=k"]
    assert [browser.get(it).json()["run"] for it in (*urls, urls[0] + "1")] == [1, 1, 2]


def test_the_field_satisfies_require_key_and_must_be_a_key(serve, app):
    routes = [Route("POST /exports", require_key=True)]
    program = Browser(serve(identify=single_account(), routes=routes), {})
    assert program.submit(amount=5).error == (400, "invalid_idempotency_key")
    assert program.submit(idempotency_key="two words").error == (400, "invalid_idempotency_key")
    assert (program.submit(idempotency_key="k").status, app.runs) == (200, 1)


@pytest.mark.parametrize("kind", ["application/vnd.platform+json", "text/csv; format=excel"])
def test_a_type_that_only_mentions_a_form_still_needs_its_header(serve, app, kind):
    routes = [Route("POST /exports", require_key=True)]
    program = Browser(serve(identify=single_account(), routes=routes), {})
    sent = program.request("POST", "/exports?idempotency_key=k", {"Content-Type": kind}, body=b"1")
    assert (sent.status, app.runs) == (400, 0)
