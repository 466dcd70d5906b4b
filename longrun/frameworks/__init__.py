"""Each framework's quirks, in a module of its own."""

from collections.abc import Mapping
from typing import Any

from longrun.frameworks.asgiref import job_context
from longrun.http.framework import Framework

__all__ = ["framework_of", "job_context"]


def framework_of(app: object, scope: Mapping[str, Any] | None = None) -> Framework:
    """The framework of the app that longrun wraps. `scope` is the lifespan's or a request's."""
    return Framework()
