"""Jobs hold database connections, and the rest of the site needs some too."""

import flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import text

from longrun import Kind, Longrun, Route, bearer_token
from longrun.wsgi import LongrunMiddleware
from tests.http.harness import Api, over_http
from tests.stacks import servers
from tests.stacks.apps.work import Task
from tests.support.processes import eventually


def test_one_users_jobs_leave_connections_in_sqlalchemys_default_pool(tmp_path):
    site, task = flask.Flask(__name__), Task(tmp_path / "task")
    site.config["SQLALCHEMY_DATABASE_URI"] = f"sqlite:///{tmp_path}/site.db"
    # The pool keeps its size. Only the wait for a pool that has run dry is shorter.
    db = SQLAlchemy(site, engine_options={"pool_timeout": 2})

    @site.get("/login")
    def user_name():
        return db.session.scalar(text("SELECT 'ann'"))

    @site.post("/exports")
    def export():
        return user_name() + task.block()

    def look_up(token):
        with site.app_context():
            return user_name()

    routes = [Route("POST /exports", Kind("export", cancellable=True))]
    longrun = Longrun("memory://", identify=bearer_token(look_up), routes=routes)
    site.wsgi_app = LongrunMiddleware(site.wsgi_app, longrun)
    with servers.on_waitress(site) as port:
        api, job_ids = Api(longrun, over_http(port)), []
        try:
            while (answer := api.post(json=len(job_ids), prefer="wait=0")).status == 202:
                job_ids.append(answer.job_id)
            eventually(lambda: len(task.notes) == len(job_ids))

            assert api.get("/login").body == b"ann"
            assert answer.error == (429, "job_capacity_busy")
            assert api.poll(job_ids[0]).job_status == "running"
            assert api.cancel(job_ids[0], prefer="wait=15").job_status == "cancelled"
        finally:
            task.release()
            longrun.close()
