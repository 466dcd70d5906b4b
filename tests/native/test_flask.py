import flask_login
import pytest
from flask import Blueprint, Flask, abort, g, request
from flask.views import MethodView
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.routing import BaseConverter, ValidationError

from longrun import ConfigError, Kind, Limit, Longrun, as_job, limited
from longrun.flask import install, login_user
from longrun.testing import isolated
from tests.native.calls import SOON, WAIT, longrun_with, seen


def test_marks_hold_on_blueprints_rules_and_view_classes():
    app, shop = Flask(__name__), Blueprint("shop", __name__)
    install(app, longrun_with())

    @shop.get("/orders/<number>")
    @shop.get("/order.<format>")
    @as_job()
    @limited("9/hour")
    def order(**_):
        return "order"

    class Reports(MethodView):
        def get(self):
            return "list"

        @as_job()
        def post(self):
            return "built"

    shop.add_url_rule("/orders/recent", "recent", lambda: "recent")
    shop.add_url_rule("/reports/", view_func=Reports.as_view("reports"))
    for name in ("v1", "v2"):
        app.register_blueprint(shop, url_prefix=f"/{name}", name=name)
    client = app.test_client()
    paths = ("/v1/orders/1", "/v2/order.csv", "/v1/orders/recent")
    assert [seen(client.get(it)) for it in paths] == [(True, 8), (True, 7), (False, None)]
    assert seen(client.head("/v2/orders/1")) == (True, 6)
    assert seen(client.options("/v2/orders/1")) == (False, None)
    answers = client.post("/v1/reports/"), client.get("/v1/reports/"), client.post("/v1/reports")
    assert [seen(it)[0] for it in answers] == [True, False, False]


def test_subdomains_and_converters_that_change_their_minds():
    app, known = Flask(__name__, subdomain_matching=True), set()
    app.config["SERVER_NAME"] = "shop.test"

    class Known(BaseConverter):
        def to_python(self, value):
            if value not in known:
                raise ValidationError
            return value

    app.get("/work", subdomain="slow", endpoint="slow")(as_job()(lambda: "slow"))
    app.get("/work", endpoint="quick")(lambda: "quick")
    install(app, longrun_with())
    urls = ("http://slow.shop.test/work", "http://shop.test/work")
    assert [seen(app.test_client().get(it))[0] for it in urls] == [True, False]

    app = Flask(__name__)
    app.url_map.converters["known"] = Known
    app.get("/shops/<known:name>/export")(as_job()(lambda name: name))
    install(app, longrun_with())
    assert not seen(app.test_client().get("/shops/a/export"))[0]
    known.add("a")
    assert seen(app.test_client().get("/shops/a/export"))[0]


def closure(app):
    return lambda environ, start_response: app(environ, start_response)


@pytest.mark.parametrize("is_first", [True, False])
def test_proxy_fix_is_outside_whatever_the_order(is_first):
    app = Flask(__name__)
    app.post("/exports")(limited("9/hour", per="ip")(as_job()(lambda: "done")))
    for installs in (is_first, not is_first):
        if installs:
            install(app, longrun_with())
        else:
            app.wsgi_app = ProxyFix(app.wsgi_app, x_prefix=1)
    for address in ("192.0.2.1", "192.0.2.2"):
        headers = {"X-Forwarded-For": address, "X-Forwarded-Prefix": "/api", **SOON}
        accepted = app.test_client().post("/exports", headers=headers)
        assert accepted.location.startswith("/api/jobs/") and seen(accepted) == (True, 8)
    with pytest.raises(ConfigError, match="already"):
        install(app, longrun_with())


def test_marks_hold_behind_a_closure():
    app = Flask(__name__)
    app.wsgi_app = closure(app.wsgi_app)
    app.post("/exports")(as_job()(lambda: "done"))
    install(app, longrun_with())
    assert seen(app.test_client().post("/exports"))[0]


class User(flask_login.UserMixin):
    def __init__(self, name):
        self.id = name


def office(lr, blocked=()):
    app = Flask(__name__)
    app.secret_key = "for tests"
    install(app, lr)
    manager = flask_login.LoginManager(app)
    manager.login_view = "login"
    manager.user_loader(lambda name: g.users(name))

    @app.before_request
    def open_database():
        g.users = User
        if flask_login.current_user.get_id() in blocked:
            abort(403, "Blocked.")

    @app.route("/login")
    def login():
        return str(flask_login.login_user(User(request.args["name"]), remember=True))

    @app.post("/exports")
    @flask_login.login_required
    @as_job()
    def export():
        return f"{flask_login.current_user.id} {request.form.get('year')}"

    def client_of(name):
        client = app.test_client()
        client.get(f"/login?name={name}")
        return client

    return app, client_of


def test_flask_login_decides_who_may_poll():
    blocked = set()
    app, client_of = office(longrun_with(login_user()), blocked)
    ann = client_of("ann")
    poll = ann.post("/exports", data={"year": "2027"}, headers=SOON).location
    ann.delete_cookie("session")  # Only "remember me" is left.
    assert ann.get(poll, headers=WAIT).text == "ann 2027"
    assert client_of("ann").get(poll).status_code == 200
    assert client_of("bob").get(poll).status_code == 404
    stranger = app.test_client().get(poll)
    assert (stranger.status_code, stranger.location[:20]) == (302, "/login?next=%2Fjobs%")
    blocked.add("ann")
    assert "Blocked." in ann.get(poll).text


def test_a_blueprints_hooks_refuse_a_replay():
    app, client_of = office(longrun_with(login_user()))
    shop, open_shops = Blueprint("shop", __name__), {"a"}
    shop.before_request(lambda: None if request.view_args["name"] in open_shops else abort(403))
    shop.post("/shops/<name>", endpoint="export")(as_job()(lambda name: name))
    app.register_blueprint(shop)
    ann, key = client_of("ann"), {"Idempotency-Key": "once"}
    assert ann.post("/shops/a", headers=key).text == "a"
    open_shops.clear()
    assert ann.post("/shops/a", headers=key).status_code == 403


@pytest.mark.parametrize(("options", "status"), [({}, 404), ({"shared": True}, 200)])
def test_a_teams_jobs_are_private_unless_shared(options, status):
    _, client_of = office(longrun_with(login_user(lambda user: "acme", **options)))
    poll = client_of("ann").post("/exports", headers=SOON).location
    assert client_of("bob").get(poll, headers=WAIT).status_code == status


def test_isolated_leaves_the_real_store_untouched_and_lr_jobs_follows(tmp_path):
    lr = Longrun(f"sqlite:///{tmp_path}/real.db", identify=login_user(), limits=[Limit("9/hour")])
    ann, jobs = office(lr)[1], lr.jobs
    for _ in range(2):
        with isolated(lr):
            answer = ann("ann").post("/exports")
            assert seen(answer) == (True, 8)
            assert [it.id for it in jobs.list(account="ann")] == [answer.headers["X-Job-Id"]]
    assert not [*tmp_path.iterdir()]

    with jobs:  # It does not close what it has borrowed.
        job = jobs.run(Kind("sum"), sum, [1, 2], account="ann")
    assert ann("ann").get(f"/jobs/{job.id}").json == 3
    assert ann("ann").post("/exports").status_code == 200
    assert (tmp_path / "real.db").exists()
    lr.close()


def test_a_catch_all_with_a_converter_that_needs_the_request_keeps_its_marks_off_polls():
    class Nosy(BaseConverter):
        regex, part_isolating = ".+", False

        def to_python(self, value):
            return request.method

    app = Flask(__name__)
    app.url_map.converters["nosy"] = Nosy
    app.get("/<nosy:method>")(limited("9/hour")(as_job()(lambda method: method)))
    install(app, longrun_with())
    answer = app.test_client().get("/any/path")
    assert (answer.text, seen(answer)) == ("GET", (True, 8))
    assert seen(app.test_client().get(f"/jobs/{answer.headers['X-Job-Id']}")) == (True, None)
