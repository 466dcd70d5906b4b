"""Where a job came from, as the one field of its claim. This is part of the stored format."""

import json
from collections.abc import Sequence
from typing import NamedTuple

_LONGEST, _LONGEST_USER = 500, 200


def origin_of(worker: str, method: str = "", user: str | None = "", path: str = "") -> str:
    user = user[:_LONGEST_USER].replace("\0", "?") if user else ""  # It must not pass for a path.
    text = f"\0{worker}\0{method}\0{user}\0{path}"
    return text if text.isascii() and len(text) <= _LONGEST else clean(text, _LONGEST)


def with_pools(origin: str, pools: Sequence[str]) -> str:
    return json.dumps(pools) + origin


def clean(text: str, most: int) -> str:
    """Text that is short enough, and that any encoder takes."""
    return (text if len(text) <= most else text[: most - 1] + "…").encode(errors="replace").decode()


class Origin(NamedTuple):
    """All is empty for a job of format 1, and for one that has expired."""

    pools: list[str]  # In each, the first attempt holds a slot under the job's id.
    worker: str = ""
    method: str = ""
    user: str = ""
    path: str = ""

    @classmethod
    def read(cls, origin: str) -> "Origin":
        pools, *rest = origin.split("\0", 4)
        return cls(json.loads(pools or "[]"), *rest)
