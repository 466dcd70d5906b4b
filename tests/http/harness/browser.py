"""Requests as a browser makes them, with a jar of cookies."""

import html
import re
from urllib.parse import urlencode

from longrun import Caller

PAGE_LOAD = {"Sec-Fetch-Dest": "document", "Sec-Fetch-Mode": "navigate", "Accept": "text/html"}
SAVING = {"Sec-Fetch-Dest": "empty", "Sec-Fetch-Mode": "navigate"}
HTMX = {"HX-Request": "true", "Sec-Fetch-Dest": "empty", "Sec-Fetch-Mode": "cors"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Sessions(dict):
    """An `identify` like Django's: the user is the credential, on all their devices."""

    def __call__(self, request):
        user = self.get(request.cookies.get("sessionid"))
        return Caller(user, f"user {user}") if user else None


class Browser:
    def __init__(self, api, headers=PAGE_LOAD, **cookies):
        self.api = api
        self.headers = headers
        self.cookies = cookies

    def request(self, method, target, headers=(), **options):
        jar = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        sent = {**self.headers, **({"Cookie": jar} if jar else {}), **dict(headers)}
        response = self.api.request(method, target, token=None, headers=sent, **options)
        for cookie in response.all("Set-Cookie"):
            name, _, value = cookie.partition(";")[0].partition("=")
            self.cookies[name] = value
            if "Max-Age=0" in cookie:
                del self.cookies[name]
        return response

    def get(self, target, **options):
        return self.request("GET", target, **options)

    def submit(self, target="/exports", headers=(), **fields):
        body = urlencode(fields).encode()
        return self.request("POST", target, {**FORM, **dict(headers)}, body=body)

    def start(self, target="/exports", **fields):
        """Send a slow form, and return the URL of its job's page."""
        sent_on = self.submit(target, **fields)
        assert sent_on.status == 303, sent_on
        return sent_on.header("Location")


def attribute(response, name):
    """The first value of an attribute in a page."""
    found = re.search(rf'\s{name}="([^"]*)"', response.body.decode())
    return found and html.unescape(found[1])
