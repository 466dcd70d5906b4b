"""Every example in the manual runs, and every link in it leads somewhere."""

import subprocess
import sys

import pytest

from tests.docs.pages import DEMO_URL, PAGES, broken_links, script_of


def run_examples(page, folder, demo_url=DEMO_URL):
    """Run the page's script in a fresh interpreter, in an empty folder."""
    script, empty = folder / f"examples_of_{page.stem}.py", folder / "empty"
    script.write_text(script_of(page).replace(DEMO_URL, demo_url), encoding="utf-8")
    empty.mkdir()
    return subprocess.run(
        [sys.executable, script],
        cwd=empty,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=100,
    )


@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, request):
    demo_url = request.getfixturevalue("demo_url") if DEMO_URL in script_of(page) else DEMO_URL
    ran = run_examples(page, tmp_path, demo_url)
    assert ran.returncode == 0, f"line numbers are those of {page.name}:\n{ran.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_failing_example_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n```sh\nls\n```\n- Then:\n  ```python\n  x / 0\n  ```\n")
    ran = run_examples(page, tmp_path)
    assert ran.returncode == 1
    assert "line 9" in ran.stderr and "ZeroDivisionError" in ran.stderr


def test_missing_files_and_headings_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `wait` setting\n"
        "[a](#the-wait-setting) [b](page.md) [c](https://example.com/x) `[d](code.md)`\n"
        "[e](gone.md) [f](page.md#gone) ![g](gone.png)\n"
    )
    assert broken_links(page) == ["gone.md", "page.md#gone", "gone.png"]
