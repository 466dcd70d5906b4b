"""The functions that a `Jobs` may run again, and their arguments as a store holds them."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from longrun.core.claim import Claim
from longrun.core.errors import ConfigError
from longrun.core.outcome import PIECE_BYTES
from longrun.core.policy import Kind
from longrun.engine.engine import Engine
from longrun.engine.job_view import decode_json, encode_json
from longrun.engine.resuming.attempts import Assignment
from longrun.engine.resuming.requests import Brief
from longrun.runtime.base import Runtime
from longrun.standalone.call import Call, is_async

Resume = Mapping[Kind, Callable[..., Any]]


class Arguments(Struct):
    """The `Brief` of a call."""

    _json: bytes

    @classmethod
    def of(cls, args: object, kwargs: object) -> "Arguments":
        try:
            return cls(encode_json([args, kwargs]).encode())
        except (TypeError, ValueError) as error:
            raise ConfigError(f"a resumable job's arguments must be JSON values: {error}") from None

    @property
    def pieces(self) -> int:
        return -(-len(self._json) // PIECE_BYTES)

    async def piece(self, runtime: Runtime, job_id: str, number: int) -> bytes:
        return self._json[number * PIECE_BYTES : (number + 1) * PIECE_BYTES]

    def call(self, engine: Engine, function: Callable[..., Any]) -> Call:
        """Every attempt gets them as they were stored, the first too."""
        return Call(engine, function, *decode_json(self._json.decode()))


class Functions:
    """What `resume=` names, and the kinds with an `on_end` that have been run."""

    def __init__(self, resume: Resume | None, *, may_be_async: bool) -> None:
        self.kinds: dict[str, Kind] = {}
        self.by_kind: dict[str, Callable[..., Any]] = {}
        if not isinstance(resume, Mapping | None):
            raise ConfigError(f"resume must be like {{kind: function}}, not {resume!r}")
        for kind, function in (resume or {}).items():
            if not isinstance(kind, Kind) or not callable(function):
                raise ConfigError(
                    f"resume must map each Kind to its function, not {kind!r} to {function!r}"
                )
            if not kind.resumable and kind.on_end is None:
                raise ConfigError(f"the kind '{kind.name}' in resume needs resumable=True")
            if is_async(function) and not may_be_async:
                raise ConfigError("Jobs runs plain functions: use AsyncJobs for an async one")
            if self.kinds.setdefault(kind.name, kind) is not kind:
                raise ConfigError(f"resume has two kinds named '{kind.name}': rename one")
            self.by_kind[kind.name] = function

    def admit(self, kind: Kind, function: Callable[..., Any]) -> None:
        if not kind.resumable:
            self.kinds.setdefault(kind.name, kind)
        elif kind.name not in self.by_kind or not self.kinds[kind.name].resumable:
            raise ConfigError(
                f"the kind '{kind.name}' is resumable, so any worker must find its function: "
                "run it on a Jobs(store, resume={kind: function}) or such an AsyncJobs. lr.jobs "
                "and lr.async_jobs run no resumable kind"
            )
        elif self.by_kind[kind.name] != function:
            raise ConfigError(
                f"resume names another function for the kind '{kind.name}', and a later attempt "
                "would run that one: pass the same function to both"
            )


class CallStation(Struct, eq=False):
    _engine: Engine
    _functions: Functions
    runtime: Runtime

    def kind_of(self, claim: Claim) -> Kind | None:
        return None if claim.route else self._functions.kinds.get(claim.kind)

    async def assign(self, claim: Claim, brief: Brief) -> Assignment:
        pieces = [await brief.piece(self.runtime, claim.id, it) for it in range(brief.pieces)]
        work = Arguments(b"".join(pieces)).call(self._engine, self._functions.by_kind[claim.kind])
        return Assignment(self._functions.kinds[claim.kind], work)
