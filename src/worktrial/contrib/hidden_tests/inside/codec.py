"""Turns Python's objects into JSON and back, keeping track of which is which.

Whatever has an identity gets a number. A message starts with steps, which introduce new numbers and
bring the contents of containers up to date. What comes from the submitted code is untrusted, so it
can only name the types that are listed here and in `values`.
"""

from __future__ import annotations

import asyncio
import builtins
import collections.abc
import contextlib
import dataclasses
import enum
import itertools
import operator
import os
import pathlib
import types
from typing import Any

from . import operations, proxies, values

# Containers are watched for changes: those of the current call, and so many items of the latest.
MAX_WATCHED = 5000
_OVERHEAD = 100  # What watching a container costs, in items.
_RECENT = 8  # For so many messages after it crossed, a container of any size is watched.
_EXACT = 2**63  # JSON has a limit on digits, so a larger integer goes as text.
_GROUP = vars(builtins).get("BaseExceptionGroup", ())  # It cannot be made empty.
_SIGNALS = (BaseException, SystemExit, GeneratorExit, asyncio.CancelledError)


class Codec:
    def __init__(self, serving: bool) -> None:
        self._serving = serving
        self._fresh = itertools.count(int(serving), 2)  # Each side has its own numbers.
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}  # By id.
        self._handed: set[int] = set()  # Ids, of this side's own objects.
        self._agreed: dict[int, tuple[Any, list[Any]]] = {}  # A container's base and contents.
        self._watched: dict[int, None] = {}  # The latest is last.
        self._recent: collections.deque[set[int]] = collections.deque(maxlen=_RECENT)
        self._met: set[int] = set()  # Since the last message was made.
        self._packed: set[int] = set()  # The containers in the message that is being made.
        self._outgoing: list[Any] = []
        self._incoming: collections.deque[Any] = collections.deque()
        self.crossed: list[int] = []  # The containers that the open calls have met.

    def is_handed(self, value: object) -> bool:
        return id(value) in self._handed

    def is_foreign(self, value: object) -> bool:
        return self._numbers.get(id(value), self._serving) % 2 != self._serving

    def encode(self, value: object) -> list[Any]:
        self._packed = set()
        packed, room, watched = self._pack(value), MAX_WATCHED, []
        for number in reversed(self._watched):
            if room < _OVERHEAD:
                break
            base, contents = self._agreed[number]
            size = len(contents) if base else self._objects[number].size // _OVERHEAD
            if (cost := size + _OVERHEAD) <= room:
                room -= cost
                watched.append(number)
        self._watched = dict.fromkeys(reversed(watched))
        for number in set(self.crossed).union(watched, self._met, *self._recent) - self._packed:
            if number in self._agreed and self._has_changed(number):
                self._pack(self._objects[number])
        self._recent.append(self._met)
        self._met = set()
        steps, self._outgoing = self._outgoing, []
        return [steps, packed]

    def decode(self, message: list[Any]) -> Any:
        steps, packed = message
        self._incoming += steps  # Hashing a stand-in is a call, whose answer may need later steps.
        failure = None
        while self._incoming:
            try:
                self._take_step(*self._incoming.popleft())
            except Exception as error:  # noqa: BLE001 - later messages count on the other steps
                failure = failure or error
        if failure:
            raise failure
        return self._unpack(packed)

    def _pack(self, value: Any) -> Any:
        kind = type(value)
        if kind in values.ATOMS or (kind is int and abs(value) < _EXACT):
            return value
        if kind is tuple:
            return ["value", "tuple", *self._pack_all(value)]
        if (number := self._numbers.get(id(value))) is None:
            if (copied := self._pack_copy(value)) is not None:
                return copied
            number = self._introduce(value)
        if not self.is_foreign(value):
            self._handed.add(id(value))
        if number in self._agreed and number not in self._packed:
            self._packed.add(number)
            self._watch(number)
            base, changed = self._agreed[number][0], self._has_changed(number)
            contents = values.contents_of(value, base)
            packed = self._pack_all(contents)  # Even if it is the same, what it holds may not be.
            if changed:
                self._agreed[number] = base, contents
                self._outgoing.append(["fill", number, *packed])
        return ["number", number]

    def _pack_all(self, items: Any) -> list[Any]:
        return [self._pack(item) for item in items]

    def _pack_copy(self, value: Any) -> list[Any] | None:
        kind = type(value)
        for position, singleton in enumerate(values.SINGLETONS):
            if value is singleton:
                return ["singleton", position]
        if isinstance(value, type):
            return ["type", value.__name__] if value in values.BY_NAME.values() else None
        if kind is types.TracebackType:
            return ["same", None]
        if kind is types.BuiltinFunctionType and value.__self__ is builtins and not self._serving:
            return ["builtin", value.__name__]
        if values.is_numpy(value, "generic"):
            return ["same", self._pack(value.item())]
        if operations.is_testers(kind) and kind.__name__ == "LocalPath":  # pytest's `tmpdir`.
            return self._pack_copy(pathlib.Path(os.fspath(value)))
        base: Any = values.base_of(kind)
        if base and base in values.VALUES and (kind is base or base not in values.EXTENSIBLE):
            return ["value", base.__name__, *self._pack_all(values.VALUES[base].parts(value))]
        return None

    def _introduce(self, value: Any) -> int:
        if not (self._serving or operations.may_hand_over(value)):
            raise TypeError(f"a test cannot pass a {type(value).__name__} to the submission")
        kind, number = type(value), next(self._fresh)
        base = values.base_of(kind)
        if isinstance(value, type):
            step = ["class", number, *self._describe(value)]
        elif values.is_numpy(value, "ndarray"):
            step = ["array", number, value.dtype.str, *value.shape]
            self._agreed[number] = None, []
        elif base in values.CONTAINERS:
            setting = self._pack(values.setting_of(value, base))
            step = ["container", number, self._pack_class(kind), setting]
            self._agreed[number] = base, []
        elif base:
            parts = self._pack_all(values.VALUES[base].parts(value))
            step = ["extended", number, self._pack_class(kind), *parts]
        elif isinstance(value, BaseException):
            parts = self._pack_all(_recipe_of(value))
            step = ["error", number, self._pack_class(kind), *parts]
        else:
            step = ["object", number, self._pack_class(kind), proxies.nature_of(value)]
        self._remember(number, value)
        if isinstance(value, enum.Enum) and type(value.value) in (int, str):
            step = ["member", number, value.value, step[0], *step[2:]]
            step[2] = self._pack(step[2])
        self._outgoing.append(step)
        if isinstance(value, BaseException):  # Apart, since they may lead back to it.
            self._outgoing.append(["details", number, *self._pack_all(_details_of(value))])
        return number

    def _pack_class(self, kind: type) -> Any:
        """To be told an object's class is not to be handed it: that of a file could open others."""
        if kind in values.BY_NAME.values():
            return ["type", kind.__name__]
        if operations.is_task_code(kind):
            return self._pack(kind)
        known = self._numbers.get(id(kind))
        return ["number", self._introduce(kind) if known is None else known]

    def _describe(self, kind: type) -> list[Any]:
        bases = ["value", "tuple", *map(self._pack_class, kind.__bases__)]
        defined = tuple((str(name), value is not None) for name, value in vars(kind).items())
        abstract = (n for n in proxies.ABSTRACT if issubclass(kind, getattr(collections.abc, n)))
        fields, frozen = None, False
        if dataclasses.is_dataclass(kind):
            frozen = bool(kind.__dataclass_params__.frozen)  # type: ignore[attr-defined]
            fields = tuple(map(_facts_of, dataclasses.fields(kind)))
        facts = self._pack_all([defined, tuple(abstract), fields, frozen])
        return [kind.__name__, str(kind.__module__), bases, *facts]

    def _unpack(self, packed: Any) -> Any:
        if type(packed) in values.ATOMS or type(packed) is int:
            return packed
        tag, first, *rest = packed
        if tag == "number":
            if first in self._agreed:
                self._watch(first)
            return self._objects[first]
        if tag == "value":
            return values.VALUES[values.BY_NAME[first]].build(*map(self._unpack, rest))
        if tag == "type":
            return values.BY_NAME[first]
        if tag == "singleton":
            return values.SINGLETONS[first]
        if tag == "builtin" and self._serving:
            return vars(builtins)[first]
        return self._unpack(first)

    def _take_step(self, step: str, number: int, *packed: Any) -> None:
        parts = [self._unpack(part) for part in packed]
        if step == "fill":
            container, (base, _) = self._objects[number], self._agreed.pop(number)
            self._watched.pop(number, None)  # Half filled, it must not be sent back as changed.
            crossed, self.crossed = self.crossed, []
            values.fill(container, base, parts)
            self._agreed[number], self.crossed = (
                (base, values.contents_of(container, base)),
                crossed,
            )
            self._watch(number)
        elif step == "details" and self.is_foreign(error := self._objects[number]):
            _set_details(error, *parts)
        elif number in self._objects or number % 2 == self._serving:
            raise ValueError("that number is taken")
        else:
            self._remember(number, self._make(step, number, *parts))

    def _make(self, step: str, number: int, kind: Any, *parts: Any) -> Any:
        if step == "class":
            module, bases = parts[:2]
            if not all(map(self._is_safe_class, bases)):
                raise TypeError("that is no base")
            return _known_error(module, kind) or proxies.stand_in_class(kind, *parts)
        if step == "member":
            member = proxies.member_of(parts[1], kind)
            return self._make(parts[0], number, *parts[1:]) if member is None else member
        if step == "array":
            self._agreed[number] = None, []
            return values.empty_array(kind, *parts)
        if not self._is_safe_class(kind):
            raise TypeError("that is no class")
        base = values.base_of(kind)
        if step == "container" and base in values.CONTAINERS:
            self._agreed[number] = base, []
            return values.empty(kind, base, *parts)
        if step == "extended" and base in values.EXTENSIBLE:
            return base.__new__(kind, values.VALUES[base].build(*parts))
        if step == "error" and issubclass(kind, BaseException):
            return _new_error(kind, parts)
        if base or not (isinstance(kind, proxies.RemoteType) or kind is object):
            raise TypeError("that is no stand-in")
        remote = object.__new__(kind)
        if not parts[0]:
            return remote
        self._numbers[id(remote)] = number
        self._objects[-1 - number] = remote  # So that its id is never another's.
        return proxies.as_native(remote, parts[0])

    def _is_safe_class(self, kind: Any) -> bool:
        if self._serving or kind in values.BY_NAME.values():
            return True
        return isinstance(kind, proxies.RemoteType) or _is_plain_error(kind)

    def _remember(self, number: int, value: object) -> None:
        self._objects[number] = value
        self._numbers[id(value)] = number

    def _watch(self, number: int) -> None:
        self._watched.pop(number, None)
        self._watched[number] = None
        self._met.add(number)
        self.crossed.append(number)

    def _has_changed(self, number: int) -> bool:
        base, agreed = self._agreed[number]
        now = values.contents_of(self._objects[number], base)
        if base is None:
            return now != agreed
        return len(now) != len(agreed) or not all(map(operator.is_, now, agreed))


def _facts_of(field: dataclasses.Field[Any]) -> tuple[Any, ...]:
    """Only a plain type or default is told, since another may lead back to the class."""
    is_named = type(field.type) is str or field.type in values.BY_NAME.values()
    default = [field.default] if type(field.default) in (*values.ATOMS, int) else []
    return (field.name, field.init, field.type if is_named else object, *default)


def _builtin_base(kind: type) -> Any:
    own = (one for one in kind.__mro__ if not isinstance(one, proxies.RemoteType))
    return next(one for one in own if one.__module__ == "builtins")


def _recipe_of(error: Any) -> Any:
    """What it takes to make it, for the few that cannot be made empty."""
    if isinstance(error, _GROUP):
        return error.args
    try:
        _builtin_base(type(error)).__new__(type(error))
    except TypeError:  # It is written in C or Rust, as pydantic's is.
        maker, args = error.__reduce__()[:2]
        return (getattr(maker, "__name__", ""), *args)
    return ()


def _new_error(kind: Any, parts: tuple[Any, ...]) -> Any:
    try:
        return _builtin_base(kind).__new__(kind, *parts)
    except TypeError:
        if type(name := parts[0]) is not str or name.startswith("_"):
            raise
        return (kind if name == kind.__name__ else getattr(kind, name))(*parts[1:])


def _is_plain_error(kind: Any) -> bool:
    """Not one by which the submitted code could skip a test, or end them all."""
    if not isinstance(kind, type) or not issubclass(kind, BaseException):
        return False
    is_plain = issubclass(kind, Exception) and not any(map(operations.is_testers, kind.__mro__))
    return is_plain or kind in _SIGNALS


def _known_error(module: str, name: str) -> Any:
    """An exception class that both sides have, such as `ValueError` or `json.JSONDecodeError`."""
    kind = operations.twin_of(module, name)
    return kind if _is_plain_error(kind) else None


def _details_of(error: BaseException) -> tuple[Any, ...]:
    args = error.args
    if isinstance(error, OSError) and error.filename is not None:
        args = (error.errno, error.strerror, error.filename)
    public = tuple((k, v) for k, v in vars(error).items() if not k.startswith("_"))
    notes = tuple(note for note in vars(error).get("__notes__", ()) if type(note) is str)
    chain = error.__cause__, error.__context__, error.__suppress_context__
    return args, chain, notes, () if operations.is_testers(type(error)) else public


def _set_details(error: Any, args: Any, chain: Any, notes: Any, attributes: Any) -> None:
    with contextlib.suppress(TypeError):  # It sets such as `value`, `code` and `msg`.
        _builtin_base(type(error)).__init__(error, *args)
    vars(BaseException)["args"].__set__(error, args)
    for name, link in zip(("__cause__", "__context__", "__suppress_context__"), chain):
        vars(BaseException)[name].__set__(error, link)
    if notes:
        BaseException.__setattr__(error, "__notes__", list(notes))
    if isinstance(error, OSError) and len(args) > 1 and type(args[0]) is int:
        for name, value in zip(("errno", "strerror", "filename"), args):
            vars(OSError)[name].__set__(error, value)
    if not proxies.is_remote(error):
        vars(error).update((k, v) for k, v in attributes if not k.startswith("_"))
