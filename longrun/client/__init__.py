"""Calls an API that runs longrun, and returns the final answer however long the work takes."""

from importlib.util import find_spec

from longrun import MissingExtra

if find_spec("httpx2") is None:
    raise MissingExtra("longrun.client", "client")

from longrun.client.answers import JobUpdate
from longrun.client.clients import AsyncClient, Client
from longrun.client.errors import BadAnswer, CallError, CallTimeout, ConnectionFailed, NoStream
from longrun.client.events import Event
from longrun.client.settings import CallOptions

__all__ = [
    "AsyncClient",
    "BadAnswer",
    "CallError",
    "CallOptions",
    "CallTimeout",
    "Client",
    "ConnectionFailed",
    "Event",
    "JobUpdate",
    "NoStream",
]
