"""What stands behind a Django view: its class, a DRF action, or the admin's actions."""

import io
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import BadRequest, SuspiciousOperation
from django.core.handlers.wsgi import WSGIRequest
from django.http.multipartparser import MultiPartParserError

from longrun.frameworks.routed import methods_run_by, name_for, parts_of_class
from longrun.http.marks import marks_on, names_used_by
from longrun.http.request import Request

_LARGEST_FORM = 32 << 20
# The frameworks' own methods pass requests on among these: a PATCH ends in `update`, and a form's
# PUT in `post`.
_FRAMEWORKS = ("django.views.generic.", "rest_framework.generics", "rest_framework.mixins")
_HANDLERS = {"get", "post", "delete"}
_HANDLERS |= {"list", "retrieve", "create", "update", "partial_update", "destroy"}


def parts_of(view: Any, method: str) -> list[Any]:
    cls = getattr(view, "view_class", None) or getattr(view, "cls", None)
    if cls is None:
        return [view]
    if method.lower() not in cls.http_method_names:
        return []
    if (actions := getattr(view, "actions", None)) is not None:  # A DRF view set.
        name = actions.get("get" if method == "HEAD" else method.lower(), method.lower())
    else:
        name = name_for(cls, method)
    parts = parts_of_class(cls, method, name, "dispatch")
    if not parts or method == "OPTIONS":
        return parts
    return [*(_passed_on(cls, name, set()) if name else ()), *parts, view]


def _passed_on(cls: Any, name: str, seen: set[str]) -> Iterator[Any]:
    """The methods that a class's method `name` leads to, the last first."""
    seen.add(name)
    for method in methods_run_by(cls, name):
        for other in sorted(names_used_by(method, _FRAMEWORKS) & _HANDLERS - seen):
            yield from _passed_on(cls, other, seen)
            yield from methods_run_by(cls, other)


def marked_actions(view: Any, method: str) -> dict[str, Any]:
    """The admin actions with a mark that a change list offers, by their names in its form."""
    admin = getattr(view, "model_admin", None)
    if admin is None or method != "POST" or view.__name__ != "changelist_view":
        return {}
    own = (it for it in map(admin.get_action, admin.actions or ()) if it)
    actions = dict(admin.admin_site.actions) | {name: function for function, name, *_ in own}
    return {name: it for name, it in actions.items() if marks_on([it])}


async def action_chosen_by(request: Request) -> str | None:
    """As the admin reads it: a page has several menus, and `index` says whose button it was."""
    if (body := await request.peek(_LARGEST_FORM)) is None:
        return None
    environ = {"REQUEST_METHOD": "POST", "wsgi.input": io.BytesIO(body)}
    environ |= {"CONTENT_TYPE": request.headers.get("content-type", "")}
    as_django = WSGIRequest(environ | {"CONTENT_LENGTH": str(len(body))})
    try:
        form = as_django.POST
    except (BadRequest, MultiPartParserError, SuspiciousOperation):  # Django refuses it too.
        return ""
    finally:
        as_django.close()
    try:
        index = int(form.get("index", 0))
    except ValueError:
        index = 0
    names: list[str] = form.getlist("action") or [""]
    return names[index if -len(names) <= index < len(names) else -1]
