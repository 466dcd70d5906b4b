"""Answers whose meaning depends on what stands in front of the app."""

from urllib.parse import urljoin

import pytest

from tests.http.harness import KEY, Reply, on_memory

TEXT = ("Content-Type", "text/plain")


@pytest.mark.parametrize("name", ["X-Accel-Redirect", "X-Sendfile"])
def test_an_answer_whose_file_the_proxy_sends_is_kept_as_it_is(api, app, name):
    app.reply = Reply(200, b"", [TEXT, (name, "/files/7"), ("Content-Length", "1000")])
    first = api.post(key=KEY)
    resumed = api.poll(first.job_id, headers={"Range": "bytes=100-"})  # The proxy's to cut.
    for answer in (first, api.poll(first.job_id), api.post(key=KEY), resumed):
        assert (answer.status, answer.body) == (200, b"")
        assert (answer.header(name), answer.header("Content-Length")) == ("/files/7", "1000")


@on_memory
def test_a_redirect_from_https_to_the_same_url_keeps_its_key(api, app):
    app.reply = Reply(302, b"", [TEXT, ("Location", "https://api.test/exports")])
    secure = {"scheme": "https", "wsgi.url_scheme": "https"}
    assert [api.post(key=KEY, native=secure).replayed for _ in range(2)] == [False, True]


@on_memory
def test_a_relative_location_stays_under_the_mount(api, app):
    app.reply = Reply(201, b"", [TEXT, ("Location", "files/7")])
    job_id = api.post("/reports/caf%C3%A9/export", mount="/api").job_id
    location = api.poll(job_id, mount="/api").header("Location")
    assert urljoin(f"/api/jobs/{job_id}", location) == "/api/reports/caf%C3%A9/files/7"


@on_memory
def test_a_202_has_no_connection_header_where_that_is_forbidden(api, app):
    app.hold()
    accepted = api.post(prefer="respond-async", native={"http_version": "2"})  # And under WSGI.
    assert (accepted.status, accepted.header("Connection")) == (202, None)
