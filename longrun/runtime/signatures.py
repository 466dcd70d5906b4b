"""Reads a function's parameters, and leaves its annotations alone."""

import inspect
import sys
from collections.abc import Callable

if sys.version_info >= (3, 14):
    from annotationlib import Format


def parameters_of(function: Callable[..., object]) -> list[str]:
    if sys.version_info >= (3, 14):
        # By default it evaluates annotations, whose names may exist only for a type checker.
        return list(inspect.signature(function, annotation_format=Format.STRING).parameters)
    return list(inspect.signature(function).parameters)
