"""The manual's shell and JavaScript examples do what their pages say."""

import re
import subprocess
import sys

from tests.docs.pages import DOCS, blocks_of, script_of
from tests.support.processes import Server, free_port, require_program


def shell(script, folder):
    longrun = f'longrun() {{ "{sys.executable}" -m longrun "$@"; }}\n'
    return subprocess.check_output(["sh", "-c", longrun + script], cwd=folder, text=True)


def test_the_quickstart_is_accepted_polled_and_replayed(tmp_path):
    require_program("curl")
    page, port = DOCS / "quickstart.md", free_port()
    (tmp_path / "app.py").write_text(script_of(page).replace("sleep(0.1)", "sleep(0.03)"))
    curls = [it for it in blocks_of(page, "sh") if it.startswith("curl")]
    start, poll = (it.replace("localhost:8000", f"127.0.0.1:{port}") for it in curls)
    with Server([sys.executable, "-m", "uvicorn", "app:app", "--port", port], port, cwd=tmp_path):
        accepted = shell(start, tmp_path)
        assert accepted.startswith("HTTP/1.1 202") and "Rendering" in accepted
        job_id = re.search(r"location: /jobs/(\w+)", accepted)[1]
        assert shell(poll.replace("JOB_ID", job_id), tmp_path).endswith('{"pages":100}')
        assert "idempotent-replayed: true" in shell(start, tmp_path)


def test_the_command_line_saves_an_export(demo_url, tmp_path):
    (session,) = blocks_of(DOCS / "clients.md", "console", demo_url)
    shell(session.replace("$ ", "").replace('"seconds": 5', '"seconds": 0'), tmp_path)
    assert (tmp_path / "leads.csv").read_text().startswith("id,name")


def test_the_javascript_follows_a_job(demo_url):
    (script,) = blocks_of(DOCS / "clients.md", "js", demo_url)
    command = [require_program("node"), "--input-type=module"]
    script = script.replace("seconds: 10", "seconds: 2")
    shown = subprocess.check_output(command, input=script, text=True)
    assert "Exporting leads" in shown
    assert "200 id,name" in shown


def test_the_shell_loop_follows_a_job(demo_url, tmp_path):
    require_program("curl")
    (script,) = blocks_of(DOCS / "clients.md", "sh", demo_url)
    status, *csv = shell(script.replace('"seconds": 10', '"seconds": 1.5'), tmp_path).splitlines()
    assert (status, len(csv)) == ("HTTP/1.1 200 OK", 6)
    assert "job-status: completed" in (tmp_path / "headers.txt").read_text()
