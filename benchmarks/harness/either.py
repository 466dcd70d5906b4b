"""Lets one benchmark drive a sync interface and its async twin."""

import inspect
from typing import Any


async def settled(value: Any) -> Any:
    return await value if inspect.iscoroutine(value) else value
