"""For htmx: a fragment that polls, and at last replaces itself with the view's own answer."""

import re

import msgspec

from longrun.core.outcome import Answer
from longrun.http.forms import Html
from longrun.http.pages.rendering import bar, fill, html_reply
from longrun.http.pages.urls import PageUrl, Step
from longrun.http.pages.wording import Page
from longrun.http.reply import Reply
from longrun.http.request import Headers, Request

STOP_POLLING = 286
_TARGET = b"longrun-target"
_PLAIN_ID = re.compile(rb"[\w.:-]{1,200}")


def progress(request: Request, page: Page, url: PageUrl, step: Step | None) -> Reply:
    """`step` is `None` for the request that started the job."""
    names = {"id": _id_of(url), "headers": _headers(request, is_first=step is None)}
    text = fill(
        "fragment",
        url=url.to(Step.ASIDE if step in (Step.SPARE, Step.ASIDE) else Step.WAIT),
        pause=300 if request.waits_block_others else 20,  # In ms. Elsewhere each poll is held.
        title=page.title,
        bar=bar(page),
        count=page.count,
        time=page.time,
        cancel=page.cancel_url and fill("fragment_cancel", url=page.cancel_url, id=names["id"]),
        mark=fill("fragment_mark") if step is None else None,
        **names,
    )
    if step is None:  # With `hx-swap="none"`, only a part that is out of band reaches the page.
        text = Html(text + fill("fragment_spare", url=url.to(Step.SPARE), **names))
    return _whole(200, text)


def replaces_the_fragment(answer: Answer) -> bool:
    """Whether htmx will put this answer in the fragment's place, or else leave the page."""
    headers = Headers(answer.headers)
    if "hx-redirect" in headers or headers.get("hx-refresh") == "true":
        return True
    goes_elsewhere = any(it in headers for it in ("hx-retarget", "hx-reswap", "hx-location"))
    return 200 <= answer.status < 300 and answer.status != 204 and not goes_elsewhere


def fetcher(
    request: Request, url: PageUrl, step: Step, answer: Answer | None, failure: Page | None
) -> Reply:
    """A fragment that asks for the answer only once, since it may still be there afterwards."""
    own, swap, target = _id_of(url), "outerHTML", "this"
    headers = Headers(answer.headers if answer else ())
    first_target = _first_target(request, is_first=False)
    if step is not Step.WAIT:
        swap = "none"
    elif "hx-retarget" in headers:
        swap = "innerHTML"
    if "hx-reswap" in headers and first_target:
        # The first request's target if it holds the fragment, and else the fragment.
        outer = f"[id='{first_target}']"
        target = f"closest :not(:not({outer}):not(#{own}:not({outer} *)))"
    words = failure and fill("fragment_words", title=failure.title, message=failure.message)
    text = fill(
        "fragment_fetcher", id=own, url=url.to(Step.ANSWER), swap=swap, target=target, words=words
    )
    return _whole(200, text)


def refusal(page: Page, *, ends_polling: bool) -> Reply:
    words = fill("fragment_words", title=page.title, message=page.message)
    return _whole(STOP_POLLING if ends_polling else page.status, fill("fragment_end", words=words))


def _whole(status: int, text: str) -> Reply:
    """An `hx-select` in the page is meant for the view's answer."""
    return html_reply(status, text, [(b"hx-reselect", b".longrun")])


def _id_of(url: PageUrl) -> str:
    return f"longrun-{url.token[:8]}"


def _first_target(request: Request, *, is_first: bool) -> str:
    sent = request.header(b"hx-target" if is_first else _TARGET) or b""
    return sent.decode() if _PLAIN_ID.fullmatch(sent) else ""


def _headers(request: Request, *, is_first: bool) -> str:
    target = _first_target(request, is_first=is_first)
    return msgspec.json.encode({_TARGET.decode(): target} if target else {}).decode()
