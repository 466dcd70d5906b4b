"""Asks Django REST framework who is calling, as a view of its own would."""

from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from django.db import connections, transaction
from rest_framework.renderers import JSONRenderer
from rest_framework.views import APIView

from longrun import Request
from longrun.frameworks.django import FORCED_USER
from longrun.frameworks.django_urls import view_at
from longrun.http.framework import Framework
from longrun.http.marks import marks_on
from longrun.http.refusals import TurnedAway
from longrun.wsgi.request import as_bytes

_of_marked_views: WeakKeyDictionary[Framework, list[Any]] = WeakKeyDictionary()


def authenticate(request: Request, as_django: Any) -> Any:
    """The user, or `TurnedAway` with the answer of the project's exception handler."""
    if (forced := request.native.get(FORCED_USER)) is not None:
        return forced
    classes = _classes_of(view_at(request.path)) or _all_classes(request.site.framework)
    # The browsable API could not draw a page for a view that has no URL.
    renderers = [it for it in APIView.renderer_classes if it.media_type != "text/html"]
    view = APIView(authentication_classes=classes, renderer_classes=renderers or [JSONRenderer])
    view.setup(as_django)
    view.request, view.headers, view.format_kwarg = view.initialize_request(as_django), {}, None
    try:
        user = view.request.user
        if user is None or not user.is_authenticated:
            view.permission_denied(view.request)
        return user
    except Exception as error:
        with ExitStack() as savepoints:  # DRF rolls back any transaction, a `TestCase`'s too.
            for connection in connections.all(initialized_only=True):
                if connection.in_atomic_block:
                    savepoints.enter_context(transaction.atomic(connection.alias))
            response = view.finalize_response(view.request, view.handle_exception(error))
    body = response.render().content if hasattr(response, "render") else response.content
    raise TurnedAway(response.status_code, as_bytes(response.items()), body)


def _classes_of(view: Any) -> list[Any]:
    classes = getattr(getattr(view, "cls", None), "authentication_classes", ())
    classes = getattr(view, "initkwargs", {}).get("authentication_classes", classes)
    return [] if isinstance(classes, property) else list(classes)


def _all_classes(framework: Framework) -> list[Any]:
    if framework not in _of_marked_views:
        _of_marked_views[framework] = [
            it
            for route in framework.routes() or ()
            for it in _classes_of(route.handler)
            if any(
                marks_on(framework.parts_of(route.handler, method.upper()))
                for method in APIView.http_method_names
            )
        ]
    return list(dict.fromkeys([*APIView.authentication_classes, *_of_marked_views[framework]]))
