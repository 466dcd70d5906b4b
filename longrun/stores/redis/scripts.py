"""The Lua scripts: one for each step, from the files in `lua/`."""

from functools import cache
from hashlib import sha1
from importlib.resources import files

from longrun.core.job_state import UNFINISHED
from longrun.core.outcome import Blob

# The scripts get their piece of the state machine, and the blobs' numbers, from the core.
_FROM_CORE = f"""
local UNFINISHED = {{ {", ".join(f"{state} = true" for state in UNFINISHED)} }}
local BLOB = {{ {", ".join(f"{blob.name} = {blob.value}" for blob in Blob)} }}
"""


def read_lua(name: str) -> str:
    return files(__package__).joinpath(f"lua/{name}.lua").read_text()


@cache
def script(name: str) -> tuple[str, str]:
    """Its source, and the digest by which a server knows it."""
    shared = _FROM_CORE + read_lua("job") if name.startswith("jobs/") else ""
    source = read_lua("step") + shared + read_lua(name)
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()
