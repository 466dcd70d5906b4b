"""What a Django project has for a person's browser: a login page, and perhaps a template."""

from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from django.conf import global_settings, settings
from django.shortcuts import resolve_url
from django.template import TemplateDoesNotExist, loader
from django.urls import NoReverseMatch, get_script_prefix, is_valid_path, reverse
from django.utils.encoding import iri_to_uri

_TEMPLATE = "longrun/page.html"


def login_url(mount: str, then: str) -> str | None:
    """`LOGIN_URL`; the admin's own for the admin's pages, or if the project has no other."""
    admin, chosen = _admin_login(mount), settings.LOGIN_URL
    url: str | None = resolve_url(chosen)
    if url is not None and url != chosen:
        url = _mounted(mount, url)
    is_missing = chosen == global_settings.LOGIN_URL and not is_valid_path(chosen)
    if is_missing or (admin and then.startswith(admin.removesuffix("login/"))):
        url = admin
    if url is None:
        return None
    return f"{iri_to_uri(url)}{'&' if urlsplit(url).query else '?'}{urlencode({'next': then})}"


def render(page: Any) -> str | None:
    try:
        template = loader.get_template(_TEMPLATE)
    except TemplateDoesNotExist:
        return None
    return str(template.render({"page": page}))


def _admin_login(mount: str) -> str | None:
    try:
        return _mounted(mount, reverse("admin:login"))
    except NoReverseMatch:
        return None


def _mounted(mount: str, reversed_url: str) -> str:
    """Django learns its prefix from each request that reaches it, which this one does not."""
    return f"{quote(mount)}/{reversed_url.removeprefix(quote(get_script_prefix()))}"
