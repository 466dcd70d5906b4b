"""Runs one body of tests on any adapter, framework, server and store.

A test steers an `App` and calls it through an `Api`. Between the two stands a stack: a context
manager `stack(app, longrun)` that serves the app behind longrun, in this process, and yields a
function from a `Sent` to a `Response`. Override the fixture `stack` to use another.
"""

from tests.http.harness.api import ALICE, ALICE_2, BOB, KEY, TOKENS, Api, on_memory
from tests.http.harness.app import App, Call, Reply, run_sync
from tests.http.harness.messages import Response, Sent, over_http

__all__ = [
    "ALICE",
    "ALICE_2",
    "BOB",
    "KEY",
    "TOKENS",
    "Api",
    "App",
    "Call",
    "Reply",
    "Response",
    "Sent",
    "on_memory",
    "over_http",
    "run_sync",
]
