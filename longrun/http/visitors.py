"""Tells a person's browser from a program."""

from enum import Enum

from longrun.http.request import Request


class Visitor(Enum):
    PAGE = "page"  # It shows the answer.
    HTMX = "htmx"  # It puts the answer into a page.
    SAVER = "saver"  # Any other navigation, such as `<a download>`. It would save a page as a file.


SEE_PROGRESS = (Visitor.PAGE, Visitor.HTMX)


def visitor_of(request: Request) -> Visitor | None:
    header = request.header
    if header(b"hx-request") == b"true":
        return Visitor.HTMX
    destination = header(b"sec-fetch-dest")
    if destination is None:  # Browsers send it only to HTTPS and to localhost.
        takes_pages = b"application/xhtml+xml" in (header(b"accept") or b"")
        return Visitor.PAGE if takes_pages else None
    if destination in (b"document", b"iframe"):
        return Visitor.PAGE
    return Visitor.SAVER if header(b"sec-fetch-mode") == b"navigate" else None
