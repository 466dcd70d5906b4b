"""A search of the manual finds every public name and setting."""

import importlib
import inspect
import re

import pytest

from longrun import Capacity, JobSettings, Kind, Limit, Longrun, Route
from longrun.client import CallOptions
from longrun.mcp import McpMiddleware, Tool
from longrun.simulation import Habits, Traffic
from tests.docs.pages import PAGES

MODULES = "asgi client django events fastapi flask mcp openapi simulation testing wsgi"
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
CODE = " ".join(code for _, code in re.findall(r"(`+)(.+?)\1", MANUAL, re.S))
NAMED = set(re.findall(r"\w+", CODE))


@pytest.mark.parametrize("module", ["longrun", *(f"longrun.{it}" for it in MODULES.split())])
def test_public_names(module):
    assert set(importlib.import_module(module).__all__) - NAMED == set()


@pytest.mark.parametrize(
    "configured", [Longrun, Kind, Route, Limit, Capacity, McpMiddleware, Tool, Traffic, Habits]
)
def test_arguments(configured):
    parameters = inspect.signature(configured).parameters.values()
    assert {it.name for it in parameters if it.kind is not it.VAR_KEYWORD} - NAMED == set()


@pytest.mark.parametrize("keywords", [JobSettings, CallOptions])
def test_shared_keywords(keywords):
    assert keywords.__optional_keys__ - NAMED == set()
