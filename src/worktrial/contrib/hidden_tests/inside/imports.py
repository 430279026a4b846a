"""Gives the tests a stand-in for each module that they import from the submission."""

from __future__ import annotations

import builtins
import importlib.machinery
import os
import re
import sys
import types
from typing import Any, Callable

from .proxies import Peer

# Names that mean something to pytest, in a test file or in conftest.py.
_PYTESTS_OWN = re.compile(r"pytest|collect_ignore|(setup|teardown)_?(module|function)$", re.I)


class StandIn(types.ModuleType):
    """Each module has a subclass, which holds these."""

    __remote__: tuple[Any, Importer]

    @property
    def __dict__(self) -> Any:  # type: ignore[override]
        return {**Peer.ask("variables", self.__remote__[0]), "__name__": self.__name__}

    def __getattr__(self, name: str) -> Any:
        remote, importer = self.__remote__
        if name == "__all__":
            return importer.exported(self, sys._getframe(1).f_globals)
        return getattr(remote, name)

    def __setattr__(self, name: str, value: object) -> None:
        if not issubclass(type(value), StandIn):  # A package has its modules already.
            setattr(self.__remote__[0], name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__remote__[0], name)

    def __dir__(self) -> list[str]:
        return dir(self.__remote__[0])


class Importer:
    """`meant` has the names that `import *` may replace, or is None for the right answer."""

    def __init__(
        self, name: str, path: str, meant: list[str] | None, write: Callable[..., None]
    ) -> None:
        self._name, self._path, self._meant, self._write = name, path, meant, write
        self._grader = os.path.realpath("grader") + os.sep
        self.names = {name}

    def find_spec(self, name: str, path: Any = None, _: object = None) -> Any:
        """Any other top-level name must be one that the tests ask for and cannot find here."""
        if name.partition(".")[0] not in self.names:
            if path or not self._is_asked_by_tests() or self._is_found_here(name):
                return None
            if Peer.ask("is_submitted", name) is not True:
                return None
            self.names.add(name)
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader)

    def _is_asked_by_tests(self) -> bool:
        frame: Any = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(
            ("importlib", "_frozen_importlib", "unittest.mock", "pkgutil", "_pytest.monkeypatch")
        ):
            frame = frame.f_back
        return bool(os.path.realpath(frame.f_code.co_filename).startswith(self._grader))

    def _is_found_here(self, name: str) -> bool:
        """A bare folder, such as output/, has no code."""
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        return any(spec and (spec.origin or name != "output") for spec in specs)

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        self._write(reached=True)
        name = module.__name__
        remote = Peer.ask("load", self._path if name == self._name else None, name)
        kind = type("module", (StandIn,), {"__remote__": (remote, self)})
        types.ModuleType.__setattr__(module, "__doc__", remote.__doc__)
        if Peer.ask("is_package", remote) is True:
            types.ModuleType.__setattr__(module, "__path__", [])
        types.ModuleType.__setattr__(module, "__class__", kind)

    def exported(self, module: StandIn, importers: dict[str, Any]) -> list[str]:
        """For `import *`, which must not replace the tests' `abs`, `approx` or own functions."""
        remote = module.__remote__[0]
        try:
            listed = Peer.ask("getattr", remote, "__all__")
        except AttributeError:
            listed = [name for name in dir(remote) if not name.startswith("_")]
        names = [
            name
            for name in listed
            if type(name) is str
            and name.isidentifier()
            and not (name.startswith("__") or _PYTESTS_OWN.match(name))
        ]
        taken = [name for name in names if name in importers or name in vars(builtins)]
        shadowed = [
            name
            for name in taken
            if name not in importers or Peer.ask("home", remote, name) == module.__name__
        ]
        if shadowed:
            self._write(shadowed=shadowed)
        meant = shadowed if self._meant is None else self._meant
        return [name for name in names if name not in taken or name in meant]
