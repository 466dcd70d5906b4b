"""The routes of a Django project."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.urls import LocalePrefixPattern, Resolver404, URLResolver, get_resolver, resolve
from django.urls.resolvers import RegexPattern, RoutePattern
from django.utils import translation
from django.views import View

from longrun.frameworks.routed import ANYTHING, app_route
from longrun.http.framework import AppRoute

_NO_SLASH = (
    r"(?:\\[dw]|\[\^/[^]]*\]|\[(?:\\[dw._-]|a-[fz]|A-[FZ]|0-9|[\w.@+]|-(?=[]\\])|(?<=\[)-)+\])"
)
_ONE_OR_MORE = rf"{_NO_SLASH}(?:\+|\{{[1-9]\d*(?:,\d*)?\}})"
# A piece of a regular expression, that nothing after it makes optional or repeats.
_PIECE = re.compile(
    rf"(?:\\(?P<escaped>\W)|(?P<plain>[\w/~@:,=-])|\((?:\?P<\w+>)?{_ONE_OR_MORE}\)|{_ONE_OR_MORE})"
    r"(?![?*+{])"
)
_END = re.compile(r"(/\?)?(\$|\\Z)")
_INNERMOST_GROUP = re.compile(r"\\.|\[[^]]*\]|\([^()\\[]*\)")


def language_of(request: Any) -> str:
    chosen = _has_locale_middleware() and translation.get_language_from_request(request, True)
    return str(chosen or settings.LANGUAGE_CODE)


def _has_locale_middleware() -> bool:
    return any("locale" in it.lower() for it in settings.MIDDLEWARE)


def _languages() -> list[str]:
    is_prefixed = (
        isinstance(it.pattern, LocalePrefixPattern) for it in get_resolver().url_patterns
    )
    if _has_locale_middleware() or any(is_prefixed):
        return [settings.LANGUAGE_CODE, *(code for code, _ in settings.LANGUAGES)]
    return [settings.LANGUAGE_CODE]


def view_at(path: str) -> Any:
    """The view that a path leads to in its own language, or in any that the site has."""
    own = translation.get_language_from_path(path)
    for language in dict.fromkeys([own, settings.LANGUAGE_CODE] if own else _languages()):
        with translation.override(language), suppress(Resolver404):
            return resolve(path).func
    return None


def project_routes() -> list[AppRoute]:
    routes = {}
    for language in _languages():  # Both prefixes and paths depend on it.
        with translation.override(language):
            for route in _routes_of(get_resolver().url_patterns, "/"):
                routes[route.path, id(route.handler)] = route
    return list(routes.values())


def url_tables(resolver: Any = None) -> list[Any]:
    """Each costs every request a look. The admin has one for each model, and adds to none."""
    entries = (resolver or get_resolver()).url_patterns
    included = (it for it in entries if isinstance(it, URLResolver) and it.app_name != "admin")
    return [entries, *(table for it in included for table in url_tables(it))]


def _routes_of(entries: Iterable[Any], prefix: str) -> Iterator[AppRoute]:
    for entry in entries:
        is_include = isinstance(entry, URLResolver)
        path = prefix + _spelling(entry.pattern, is_include)
        if not is_include:
            yield app_route(path, _methods_of(entry.callback), entry.callback)
            continue
        yield from _routes_of(entry.url_patterns, path)
        if isinstance(entry.pattern, LocalePrefixPattern):  # Without a language, Django redirects.
            yield from (it._replace(handler=None) for it in _routes_of(entry.url_patterns, prefix))


def _methods_of(view: Any) -> list[str] | None:
    """A function, or a class with its own `dispatch`, may take any."""
    cls = getattr(view, "view_class", None)
    if cls is None or cls.dispatch is not View.dispatch:
        return None
    return [it.upper() for it in cls.http_method_names if hasattr(cls, it)]


def _spelling(pattern: Any, is_include: bool) -> str:
    if isinstance(pattern, RoutePattern | LocalePrefixPattern):
        return str(pattern)
    return _regex_as_path(str(pattern), is_include) if type(pattern) is RegexPattern else ANYTHING


def _regex_as_path(regex: str, is_include: bool) -> str:
    """As much of it as is plain. From there on it may match anything."""
    is_anchored = regex.startswith("^") or (regex.endswith("$") and not is_include)
    if (regex and not is_anchored) or _has_alternatives(regex):
        return ANYTHING
    path, at = "", int(regex.startswith("^"))
    while piece := _PIECE.match(regex, at):
        path, at = path + (piece["escaped"] or piece["plain"] or "{value}"), piece.end()
    is_whole = _END.fullmatch(regex, at) or (is_include and at == len(regex))
    return path if is_whole else path + ANYTHING


def _has_alternatives(regex: str) -> bool:
    """Whether it has a `|` outside all groups."""
    while (shorter := _INNERMOST_GROUP.sub("", regex)) != regex:
        regex = shorter
    return "|" in regex
