"""A real proxy, whose read timeout is shorter than the job and longer than the wait."""

from contextlib import contextmanager

import httpx2

from longrun.demo.app import bare_app, create_app
from longrun.demo.seed import CREDITS
from longrun.demo.server import Server as Uvicorn
from tests.support.processes import Server, free_port, require_program

ACME = {"Authorization": "Bearer smbk_acme_1"}
EXPORT = '{"limit": 50, "seconds": 4}'
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {
        listen 127.0.0.1:%d;
        location / { proxy_pass %s; proxy_read_timeout 2500ms; }
    }
}
"""


@contextmanager
def behind_nginx(app, folder):
    nginx, port = require_program("nginx"), free_port()
    with Uvicorn(app, log_level="critical").in_background() as upstream:
        (folder / "nginx.conf").write_text(CONFIG % (port, upstream))
        with Server([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port) as proxy:
            yield f"{proxy.url}/api/v1"


def test_the_bare_app_gives_504(tmp_path):
    with behind_nginx(bare_app(tmp_path / "ledger.db"), tmp_path) as api:
        response = httpx2.post(f"{api}/leads/export", content=EXPORT, headers=ACME, timeout=30)
    assert response.status_code == 504


def test_the_wrapped_app_gives_longrun_call_its_csv(longrun, tmp_path):
    with behind_nginx(create_app("memory://", tmp_path / "ledger.db", wait=1), tmp_path) as api:
        export = f"{api}/leads/export"
        result = longrun("call", "POST", export, "--json", EXPORT, "--token", "smbk_acme_1")
        credits = httpx2.get(f"{api}/me", headers=ACME).json()["credits"]
    assert (result.status, len(result.out.splitlines()), credits) == (0, 51, CREDITS - 50)
