"""`longrun demo`, as a process of its own."""

import re
import subprocess

import httpx2

from longrun.demo.seed import CREDITS
from longrun.demo.server import storage
from tests.cli.conftest import LONGRUN, one_line
from tests.support.processes import Server, free_port, require_program

ACME = {"Authorization": "Bearer smbk_acme_1"}


def serving(port, *options, **settings):
    return Server([*LONGRUN, "demo", "--serve", "--port", port, *options], port, **settings)


def test_the_tour_shows_each_step_with_its_status():
    shown = subprocess.check_output([*LONGRUN, "demo"], text=True)
    steps = [re.findall(r"^  (\d{3}) ", it, re.M) for it in re.split(r"\n\d\. ", shown)[1:]]
    assert [" ".join(codes) for codes in steps] == [
        "200", "202 200", "200", "409", "202 202 202 429", "200 200 200 200 200 429", "202 200",
    ]  # fmt: skip
    charges = [int(old) - int(new) for old, new in re.findall(r"credits: (\d+) -> (\d+)", shown)]
    assert charges == [400, 0, 300]
    assert "a CSV of 300 leads" in shown
    assert "] 400/400" in shown


def test_the_printed_curl_lines_work_and_nothing_is_left_behind(tmp_path):
    require_program("curl")
    with serving(free_port(), env={"TMPDIR": str(tmp_path)}) as server:
        forged = [{"X-Forwarded-For": f"192.0.2.{number}"} for number in (1, 2)]
        bought = [httpx2.post(f"{server.url}/api/v1/purchase", headers=it) for it in forged]
        assert bought[1].headers["x-ratelimit-remaining"] == "8"
        lines = re.findall("^curl .*", server.output.replace('"seconds": 10', '"seconds": 2'), re.M)
        codes = [
            subprocess.check_output(line + " -s -w '%{http_code}'", shell=True)[-3:]
            for line in lines
        ]
        assert codes == [b"200", b"202", b"200", b"200"]
        assert server.terminate() == 0
    assert not list(tmp_path.iterdir())


def test_after_a_crash_a_lasting_store_still_matches_its_ledger(sqlite_url):
    seen, port = [], free_port()
    for _ in range(2):
        with serving(port, "--store", sqlite_url) as it:
            headers = ACME | {"Idempotency-Key": "one-export"}
            csv = httpx2.post(f"{it.url}/api/v1/leads/export", headers=headers, timeout=30)
            credits = httpx2.get(f"{it.url}/api/v1/me", headers=ACME).json()["credits"]
            seen.append((csv.content, credits))
    assert seen == [(csv.content, CREDITS - 100)] * 2


def test_an_emptied_store_gets_a_new_ledger(redis_url, redis_server):
    def ledger():
        with storage(redis_url) as (_, path):
            return path

    first = ledger()
    assert ledger() == first
    redis_server.admin("FLUSHALL")
    assert ledger() != first


def test_a_port_in_use_gets_one_line(longrun, demo_url, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    port = demo_url.rpartition(":")[2]
    assert f"port {port}" in one_line(longrun("demo", "--serve", "--port", port))
