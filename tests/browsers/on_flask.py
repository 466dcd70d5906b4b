import flask
import flask_login

from longrun.flask import install, login_user
from tests.browsers import shop

app = flask.Flask(__name__)
app.secret_key = "for tests"
flask_login.LoginManager(app).login_view = "login"


@app.login_manager.user_loader
def user_named(name):
    user = flask_login.UserMixin()
    user.id = name
    return user


def fields():
    return flask.render_template_string("{{ longrun_key() }}")


@app.get("/")
def home():
    return shop.home(fields(), flask.get_flashed_messages())


@app.get("/htmx.js")
def htmx():
    return shop.HTMX, {"Content-Type": "text/javascript"}


@app.get("/login")
def login():
    flask.session.clear()
    if name := flask.request.args.get("user"):
        flask_login.login_user(user_named(name))
    return "Sign in"


@app.post("/shop/order")
def order():
    request = flask.request
    shop.work(request.cookies)
    if not request.form["item"] or request.args:
        return shop.form(fields(), note="Name an item")
    flask.flash(f"Ordered {request.form['item']}{request.files['file'].read().decode()}")
    return flask.redirect("/")


@app.get("/shop/report")
@app.get("/shop/brief")
def report():
    shop.work(flask.request.cookies)
    return shop.CSV, shop.AS_A_FILE


@app.post("/shop/widget")
def widget():
    shop.work(flask.request.cookies)
    return "<i>new</i>", *shop.WIDGETS[flask.request.args["as"]][1:]


install(app, shop.longrun(login_user()))
