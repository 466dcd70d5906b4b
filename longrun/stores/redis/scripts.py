"""The Lua scripts: one for each step, from the files in `lua/`."""

from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from longrun.core.job_state import UNFINISHED


class Script(NamedTuple):
    source: bytes
    sha: bytes


def _load(*names: str) -> Script:
    source = "\n".join((files(__package__) / "lua" / f"{name}.lua").read_text() for name in names)
    # The scripts get their piece of the state machine from its one table.
    unfinished = " or ".join(f"state == '{state}'" for state in UNFINISHED)
    encoded = source.replace("STATE_IS_UNFINISHED", unfinished).encode()
    return Script(encoded, sha1(encoded, usedforsecurity=False).hexdigest().encode())


CLAIM = _load("job", "claim")
WITHDRAW = _load("job", "withdraw")
RENEW = _load("job", "renew")
FINISH = _load("job", "finish")
READ = _load("job", "read")
REQUEST_STOP = _load("job", "request_stop")
LIST = _load("job", "list")
PUT_CHUNK = _load("put_chunk")
GET_CHUNK = _load("get_chunk")
TAKE = _load("take")
SLOT = _load("slot")
