"""The applications for `asgi.py` and `wsgi.py`, and the system checks of them."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakSet
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import django
from django.conf import settings
from django.core import checks
from django.core.handlers.wsgi import get_script_name
from django.utils.module_loading import import_string

from longrun import ConfigError, Longrun, asgi, wsgi
from longrun.asgi.types import App, Receive, Scope, Send
from longrun.django.handlers import ASGIHandler, WSGIHandler
from longrun.frameworks.django import Adapter
from longrun.frameworks.layers import layers_of
from longrun.frameworks.marked import Marked, unreached_marks

_made: WeakSet[Any] = WeakSet()
_NO_APPLICATION = (
    "Views are marked with as_job or limited, and no application has longrun: in wsgi.py, write "
    "application = longrun.django.get_wsgi_application(lr), or likewise in asgi.py"
)


def get_asgi_application(longrun: Longrun) -> App:
    """Django's ASGI application behind longrun."""
    django.setup(set_prefix=False)
    middleware = asgi.LongrunMiddleware(ASGIHandler(), longrun)
    _made.add(middleware)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await middleware({**scope, "root_path": settings.FORCE_SCRIPT_NAME}, receive, send)

    application.__wrapped__ = middleware  # type: ignore[attr-defined]
    return application if settings.FORCE_SCRIPT_NAME else middleware


def get_wsgi_application(longrun: Longrun) -> WSGIApplication:
    """Django's WSGI application behind longrun."""
    django.setup(set_prefix=False)
    middleware = wsgi.LongrunMiddleware(WSGIHandler(), longrun)
    _made.add(middleware)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["SCRIPT_NAME"] = get_script_name(environ).encode().decode("latin-1")
        return middleware(environ, start_response)

    application.__wrapped__ = middleware  # type: ignore[attr-defined]
    return application if settings.FORCE_SCRIPT_NAME else middleware


def project_middleware() -> list[Any]:
    """longrun's, in the project's applications. Those that the settings name come first."""
    names = [getattr(settings, it, None) for it in ("WSGI_APPLICATION", "ASGI_APPLICATION")]
    layers = [it for name in names if name for it in layers_of(import_string(name))]
    if (package := str(names[0]).rpartition(".wsgi.")[0]) and not _ours(layers) and not _made:
        try:  # No setting of Django's own names `asgi.py`.
            layers = layers_of(import_string(f"{package}.asgi.application"))
        except ImportError:
            pass
    return _ours([*layers, *_made])


def _ours(layers: list[Any]) -> list[Any]:
    return [it for it in layers if isinstance(it, asgi.LongrunMiddleware | wsgi.LongrunMiddleware)]


def _check(**_: object) -> list[Any]:
    """`"longrun.django"` in `INSTALLED_APPS` gives it to every command."""
    problems = set()
    try:
        found = project_middleware()
    except ImportError:  # Django reports that when it serves.
        return []
    except ConfigError as error:
        return [checks.Error(str(error), id="longrun.E001")]
    for middleware in found:
        try:
            middleware._host.prepare(warn=False)
        except ConfigError as error:
            problems.add(str(error))
    messages = [checks.Error(it, id="longrun.E001") for it in sorted(problems)]
    has_urls = getattr(settings, "ROOT_URLCONF", None)
    if has_urls and Marked(Adapter((), None, {})).rules and not found:
        messages.append(checks.Error(_NO_APPLICATION, id="longrun.E002"))
    return messages + [checks.Warning(it, id="longrun.W001") for it in unreached_marks()]


checks.register(_check, checks.Tags.urls)
