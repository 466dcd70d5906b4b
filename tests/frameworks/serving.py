from django.test import override_settings

from longrun import Longrun, Route, single_account
from longrun.http.identity import is_async
from tests.http.harness import Api, over_http
from tests.stacks import django_project, servers


def longrun_for(*patterns, **settings):
    routes = [Route(it) for it in patterns]
    return Longrun("memory://", **{"identify": single_account(), "routes": routes, **settings})


def django_site(*urls, **settings):
    django_project.configure()
    return override_settings(ROOT_URLCONF=urls, **settings)


def serve_on(cleanup, app, longrun):
    server = servers.on_uvicorn if is_async(app) else servers.on_waitress
    port = cleanup.enter_context(server(app))
    api = Api(longrun, over_http(port))
    api.url = f"http://127.0.0.1:{port}"
    cleanup.callback(api.close)
    cleanup.callback(longrun.close)
    return api
