"""Finds the manual's pages, and what on them can be checked."""

import re
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.support.processes import PROJECT_ROOT

DOCS = PROJECT_ROOT / "docs"
PAGES = [PROJECT_ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
DEMO_URL = "http://127.0.0.1:8000"  # Where the manual has its reader start the demo.


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page, language, demo_url=DEMO_URL):
    """The page's code blocks in one language, aimed at the demo that runs at `demo_url`."""
    fences = [it for it in _tokens(page) if it.type == "fence" and it.info == language]
    return [it.content.replace(DEMO_URL, demo_url) for it in fences]


def script_of(page):
    """The page's Python blocks as one script, in which each line keeps its number."""
    lines = []
    for token in _tokens(page):
        if token.type == "fence" and token.info.lower().split()[:1] in (["python"], ["py"]):
            lines += [""] * (token.map[0] + 1 - len(lines))
            lines += token.content.splitlines()
    return "\n".join(lines)


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    tokens = _tokens(page)
    titles = [tokens[at + 1].content for at, it in enumerate(tokens) if it.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    """The page's relative links and images that lead to no file, or to no heading in it."""
    inline = [child for token in _tokens(page) for child in token.children or ()]
    links = [link for it in inline if (link := it.attrGet("href") or it.attrGet("src"))]
    return [link for link in links if not _resolves(page, urlsplit(link))]


def _resolves(page, link):
    if link.scheme or link.netloc:
        return True
    target = page.parent / unquote(link.path) if link.path else page
    if link.fragment and target.suffix == ".md" and target.is_file():
        return unquote(link.fragment) in anchors_of(target)
    return target.exists()
