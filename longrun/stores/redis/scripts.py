"""The Lua scripts: one for each step, from the files in `lua/`."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files

from longrun.core.job_state import UNFINISHED
from longrun.core.outcome import Blob
from longrun.stores.redis.records import Record

# Written into the scripts about jobs. As locals, they would be made anew at each call.
_CONSTANTS = {
    **{name.upper(): str(at) for at, name in enumerate(Record.__struct_fields__, 1)},
    **{f"BLOB.{blob.name}": str(blob.value) for blob in Blob},
}
_CAPITALS = re.compile(r"\b[A-Z][A-Z_.]*\b(?!')")
_UNFINISHED = f"local UNFINISHED = {{ {', '.join(f'{state} = true' for state in UNFINISHED)} }}\n"


def read_lua(name: str) -> str:
    return files(__package__).joinpath(f"lua/{name}.lua").read_text()


@cache
def script(name: str) -> tuple[str, str]:
    """Its source, and the digest by which a server knows it."""
    source = read_lua(name)
    if name.startswith("jobs/"):
        source = _UNFINISHED + read_lua("job") + source
        source = _CAPITALS.sub(lambda it: _CONSTANTS.get(it[0], it[0]), source)
    source = read_lua("step") + source
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()
