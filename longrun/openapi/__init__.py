"""Adds what longrun does to an app's OpenAPI document."""

from longrun.openapi.description import add_to_fastapi, describe

__all__ = ["add_to_fastapi", "describe"]
