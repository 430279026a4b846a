"""What one side can ask the other to do, and which of that the tests' side allows."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import copy
import functools
import importlib.machinery
import importlib.util
import inspect
import operator
import os
import pickle
import sys
import types
from typing import Any, Callable, NamedTuple

from . import proxies

_TURN = 0.005  # Seconds for which one side's event loop runs before the other's may.
_TESTERS = ("_pytest", "pytest", "pluggy", "unittest", "bdb")
_INSIDES = (types.FrameType, types.CodeType, types.TracebackType, types.ModuleType)
_WORKSPACE = os.getcwd() + os.sep
_LOADED: set[str] = set()
SUBMITTED: list[str] = []  # The folders from which the submission's modules are imported.


@functools.lru_cache(maxsize=None)
def event_loop() -> asyncio.AbstractEventLoop:
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop


def loop_is_running() -> bool:
    return asyncio._get_running_loop() is not None


class _Task:
    """Awaits something for the other side."""

    def __init__(self, awaitable: Any) -> None:
        loop = asyncio._get_running_loop() or event_loop()
        self._future = asyncio.ensure_future(awaitable, loop=loop)

    def poll(self) -> tuple[Any, ...]:
        if not loop_is_running():
            event_loop().run_until_complete(asyncio.wait([self._future], timeout=_TURN))
        return (self._future.result(),) if self._future.done() else ()

    def cancel(self) -> None:
        self._future.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            self.poll()


def _is_submitted(name: str) -> bool:
    return name == "output" or bool(importlib.machinery.PathFinder.find_spec(name, SUBMITTED))


def _load(path: str | None, name: str) -> types.ModuleType:
    """By its path if that is known, since a module that is already loaded may have its name."""
    if path is None:
        return importlib.import_module(name)
    if name not in _LOADED and getattr(sys.modules.get(name), "__file__", None) == path:
        _LOADED.add(name)  # Another of its modules has imported it.
        return sys.modules[name]
    _LOADED.add(name)
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _inherited(target: object, name: str, owner: type) -> Any:
    found = vars(owner)[name]
    return found.__get__(target, type(target)) if hasattr(type(found), "__get__") else found


def _operate(target: object, name: str, owner: type, /, *args: Any, **kwargs: Any) -> Any:
    return _inherited(target, name, owner)(*args, **kwargs)


def _subclass(name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    for key, value in body.items():
        if type(value).__name__ == "property":
            body[key] = property(value.fget, value.fset)
    return types.new_class(name, bases, {}, lambda namespace: namespace.update(body))


def _variables(target: object, only: str = "") -> dict[str, Any]:
    found = vars(target)
    return {k: found[k] for k in ([only] if only else found) if not k.startswith("__")}


def _parameters(function: Any) -> tuple[Any, ...]:
    """Each with its name, its kind, and its default and annotation if it has them."""
    found = inspect.signature(function).parameters.values()

    def given(value: object) -> tuple[object, ...]:
        return () if value is inspect.Parameter.empty else (value,)

    return tuple((p.name, int(p.kind), given(p.default), given(p.annotation)) for p in found)


def _state(value: object) -> dict[str, Any]:
    slots = (
        name
        for kind in type(value).__mro__
        for name, slot in vars(kind).items()
        if isinstance(slot, types.MemberDescriptorType) and "__slots__" in vars(kind)
    )
    names = [*getattr(value, "__dict__", ()), *slots]
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _plain(value: object) -> tuple[Any, ...]:
    """The first of its attributes that it says it equals, as an amount of money does its number."""
    for part in _state(value).values():
        with contextlib.suppress(Exception):
            if value == part:
                return (part,)
    return ()


def _equal(one: Any, other: Any) -> bool:
    """By its own `__eq__`, unless that also calls it equal to what it plainly is not."""
    if not bool(one == other):
        return False
    with contextlib.suppress(Exception):
        if one == object():
            return False
    with contextlib.suppress(Exception):
        if (state := _state(one)) and state == _state(other):
            return True
        unlike = object.__new__(type(one))
        for name in state:
            object.__setattr__(unlike, name, object())
        return not (state and one == unlike)
    return True


_FOR_BOTH: dict[str, Callable[..., Any]] = {
    "call": lambda target, /, *args, **kwargs: target(*args, **kwargs),
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
    "getitem": operator.getitem,
    "list": list,
    "dir": dir,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "operate": _operate,
    "start": _Task,
    "poll": _Task.poll,
    "cancel": _Task.cancel,
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    **_FOR_BOTH,
    "parameters": _parameters,
    "variables": _variables,
    "inherited": _inherited,
    "equal": _equal,
    "plain": _plain,
    "subclass": _subclass,
    "new": lambda kind, /, *args, **kwargs: kind.__new__(kind, *args, **kwargs),
    "wrap": lambda name, function: getattr(builtins, name)(function),
    "inspect": lambda name, target: getattr(inspect, name)(target),
    "home": lambda module, name: getattr(getattr(module, name), "__module__", None),
    "pickle": pickle.dumps,
    "unpickle": pickle.loads,
    "is_submitted": _is_submitted,
    "is_package": lambda module: "__path__" in vars(module),
    "load": _load,
}


def is_testers(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in _TESTERS


def is_task_code(kind: type) -> bool:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return path.startswith(_WORKSPACE)


def is_hidden(module: str) -> bool:
    """Whether it is part of the tests, and so not a module that the other side has too."""
    path = getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or ""
    folders = (f"{_WORKSPACE}grader{os.sep}", f"{_WORKSPACE}reference{os.sep}")
    return module.partition(".")[0] in _TESTERS or os.path.join(_WORKSPACE, path).startswith(
        folders
    )


def twin_of(module: str, name: str) -> Any:
    """The class of that name on this side, if it has been imported."""
    found = sys.modules.get(module)
    kind = vars(found).get(name) if type(found) is types.ModuleType else None
    return kind if issubclass(type(kind), type) else None


def may_hand_over(value: object) -> bool:
    """Through these, the submitted code could reach the tests' results."""
    kind = type(value)
    if isinstance(value, BaseException) or kind.__module__ == "unittest.mock":
        return True
    return not (isinstance(value, _INSIDES) or is_testers(kind))


class Request(NamedTuple):
    operation: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def perform(self) -> Any:
        return OPERATIONS[self.operation](*self.args, **self.kwargs)

    def check(self, is_handed: Callable[[object], bool]) -> None:
        """The submitted code may use what a test handed it, as that is meant to be used."""
        operation, (target, *rest) = self.operation, self.args
        kind = target if isinstance(target, type) else type(target)
        if operation not in _FOR_BOTH or not is_handed(target):
            raise TypeError("that is not open to the submitted code")
        if operation == "operate":
            name, owner = rest[:2]
            if type(name) is not str or name not in proxies.OPERATORS - {"__init__"}:
                raise TypeError(f"{name} is not open to the submitted code")
            if owner not in type(target).__mro__:
                raise TypeError("that is not its class")
        if operation.endswith("attr") and not _is_open(kind, rest[0], operation != "getattr"):
            raise AttributeError(f"'{kind.__name__}' object has no attribute '{rest[0]}'")


def _is_open(kind: type, name: str, to_change: bool) -> bool:
    if type(name) is not str:  # A subclass of str would answer the questions below itself.
        return False
    if name.startswith("__"):
        return name in proxies.FACTS and not to_change
    if name.startswith(("gi_", "cr_", "ag_")) or (name[:1] == "_" and not is_task_code(kind)):
        return False
    owner = next((one for one in kind.__mro__ if name in vars(one)), None)
    if kind.__module__ == "unittest.mock" and name == "method_calls":
        return False
    return owner is None or not (is_testers(owner) or (to_change and callable(vars(owner)[name])))
