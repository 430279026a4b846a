"""A test's patches of what both sides import, such as `time.sleep`, hold on both sides."""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import sys
import types
from typing import Any, Iterator

from . import operations

_ABSENT = object()
# Tests often assign to these. Printed text is relayed, so `sys.stdout` is not among them.
_ALWAYS = ((builtins, "input"), (builtins, "open"), (builtins, "print"), (sys, "argv"))
_STREAMS = ("stdin", "stdout", "stderr", "modules", "path")


class Patches:
    def __init__(self) -> None:
        self._originals: dict[tuple[Any, str], Any] = {}
        for target, name in _ALWAYS:
            self.watch(target, name)

    def watch(self, target: Any, name: str) -> None:
        """Call it before the attribute is set."""
        if _address(target) and not (target is sys and name in _STREAMS):
            self._originals.setdefault((target, name), vars(target).get(name, _ABSENT))

    @contextlib.contextmanager
    def lifted(self) -> Iterator[tuple[tuple[Any, ...], ...]]:
        """The relay must not call a mock. It gives the patches, in the form that `apply` takes."""
        made = {
            (target, name): value
            for (target, name), original in list(self._originals.items())
            if (value := vars(target).get(name, _ABSENT)) is not original
        }
        _set_all({key: self._originals[key] for key in made})
        try:
            yield tuple(
                (*_address(target), name, value)
                for (target, name), value in made.items()
                if value is not _ABSENT and operations.may_hand_over(value)
            )
        finally:
            _set_all(made)

    def apply(self, before: tuple[Any, ...], now: tuple[Any, ...]) -> None:
        """Only what the tests changed is set, so the submitted code's own patches stand."""
        if before is now:
            return
        old, new = ({patch[:3]: patch[3] for patch in patches} for patches in (before, now))
        for key in {**old, **new}:
            if old.get(key, _ABSENT) is not new.get(key, _ABSENT):
                module, path, name = key
                with contextlib.suppress(ImportError, AttributeError):
                    target = functools.reduce(getattr, path, importlib.import_module(module))
                    self.watch(target, name)
                    _set_all({(target, name): new.get(key, self._originals[target, name])})


def _address(target: Any) -> tuple[Any, ...]:
    """A library's module or class, as the module's name and a path within it."""
    if type(target) is types.ModuleType:
        module, path = target.__name__, []
    elif issubclass(type(target), type) and type(target).__name__ != "RemoteType":
        module, path = target.__module__, target.__qualname__.split(".")
    else:
        return ()
    return () if operations.is_hidden(module) else (module, tuple(path))


def _set_all(values: dict[tuple[Any, str], Any]) -> None:
    for (target, name), value in values.items():
        with contextlib.suppress(AttributeError, TypeError):
            if value is _ABSENT:
                delattr(target, name)
            else:
                setattr(target, name, value)
