"""The tests that every store must pass. They need pytest and hypothesis.

Subclass `StoreConformance` as `TestMyStore`, with a pytest fixture named `store` that gives your
store object.
"""

from longrun.core.errors import MissingExtra

try:
    from longrun.testing.conformance.suite import StoreConformance
except ModuleNotFoundError as error:
    raise MissingExtra("The conformance suite", "test") from error

__all__ = ["StoreConformance"]
