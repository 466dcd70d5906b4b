"""Finds a user's own objects, by "package.module:name" or "path/file.py:name"."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from longrun import ConfigError

T = TypeVar("T")


class Loader:
    """Keeps files of one name in different folders apart, and the siblings that they import."""

    def __init__(self) -> None:
        self._imported: set[str] = set()  # The modules that earlier loads brought in.
        self._folders: list[str] = []  # Where those looked, latest first.
        self._files: dict[Path, ModuleType] = {}

    def find(self, reference: str, wanted: type[T]) -> T:
        where, _, name = (it.strip() for it in reference.rpartition(":"))
        if not where or not name:
            raise ConfigError(f"name a {wanted.__name__} as module:name, not as {reference!r}")
        try:
            module = self._load(where)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ConfigError(f"importing {where!r} failed: {cause}") from error
        found = getattr(module, name, None)
        if not isinstance(found, wanted):
            others = [repr(key) for key, it in vars(module).items() if isinstance(it, wanted)]
            cure = f"did you mean {' or '.join(others)}?" if others else "it has none at all"
            raise ConfigError(f"{where!r} has no {wanted.__name__} named {name!r}: {cure}")
        return found

    def _load(self, where: str) -> ModuleType:
        if not where.endswith(".py") and "/" not in where:
            with self._looking_in():
                return importlib.import_module(where)
        file = Path(where.removesuffix(".py") + ".py").expanduser().resolve(strict=True)
        if file not in self._files:
            packages = list(takewhile(lambda it: (it / "__init__.py").is_file(), file.parents))
            with self._looking_in(file.parent, file.parents[len(packages)]):
                self._files[file] = self._run(file, [it.name for it in reversed(packages)])
        return self._files[file]

    def _run(self, file: Path, package: list[str]) -> ModuleType:
        # Under its own name if that leads to it, so that it runs once when a sibling imports it.
        name = ".".join([*package, file.stem])
        if file.stem.isidentifier() and _file_of(name) == file:
            return importlib.import_module(name)
        name = ".".join([*package, f"_longrun_file_{len(self._files)}"])
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    @contextmanager
    def _looking_in(self, *own: Path) -> Iterator[None]:
        folders = [str(it) for it in (*own, Path.cwd())]
        self._forget_namesakes(folders)
        before = set(sys.modules)
        sys.path[:0] = folders
        try:
            yield
        finally:
            self._imported |= sys.modules.keys() - before
            # Last from now on: a function may yet import a sibling, but none may hide a library.
            for folder in (*folders, *self._folders):
                if folder in sys.path:
                    sys.path.remove(folder)
            self._folders[:0] = folders
            sys.path += self._folders

    def _forget_namesakes(self, folders: list[str]) -> None:
        """Drop each module of an earlier load for which these folders have another."""
        for name in [it for it in self._imported if "." not in it]:
            theirs = getattr(sys.modules.get(name), "__spec__", None)
            ours = PathFinder.find_spec(name, folders)
            # A folder without `__init__.py` has no origin, and hides only another such folder.
            if (
                ours
                and theirs
                and (ours.origin != theirs.origin if ours.origin else not theirs.origin)
            ):
                for it in [it for it in sys.modules if it.partition(".")[0] == name]:
                    del sys.modules[it]


def _file_of(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):  # Its package's name is taken, or is no name.
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
