"""What can be seen of the app's own database connections, without importing its framework."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet

T = TypeVar("T")

TEST_TRANSACTIONS: WeakSet[Any] = WeakSet()  # The `atomic` blocks that a test shares with its jobs.


def open_transaction() -> str | None:
    """The name of a database on which the calling thread has a transaction open."""
    for connection in _connections():
        if connection.atomic_blocks and connection.atomic_blocks[-1] in TEST_TRANSACTIONS:
            continue
        if connection.in_atomic_block or not connection.autocommit:
            return str(connection.alias)
    return None


def then_closing_connections(function: Callable[[], T]) -> T:
    """Call the app's code on a thread of longrun's, where no request's end would tidy up."""
    try:
        return function()
    finally:
        for connection in _connections():
            if not connection.in_atomic_block:
                connection.close()


def _connections() -> list[Any]:
    connections = getattr(sys.modules.get("django.db"), "connections", None)
    if connections is None or not sys.modules["django.conf"].settings.configured:
        return []
    return [it for it in connections.all(initialized_only=True) if it.connection is not None]
