"""Collects every portable test of the contract here, where `stack` is a real one."""

import pkgutil
from importlib import import_module

import tests.http

for module in pkgutil.iter_modules(tests.http.__path__):
    if module.name.startswith("test_"):
        members = vars(import_module(f"tests.http.{module.name}"))
        if "pytestmark" not in members:  # It would hold for every other module's tests too.
            globals().update({name: it for name, it in members.items() if not name.startswith("_")})
