"""The types that cross between the sandboxes as copies, and what each is taken apart into."""

from __future__ import annotations

import collections
import datetime
import importlib
import pathlib
import re
import sys
import types
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Any, Callable, NamedTuple

ATOMS = {type(None), bool, float, str}  # JSON has these.
SINGLETONS = (NotImplemented, Ellipsis)


class Value(NamedTuple):
    parts: Callable[[Any], Any]
    build: Callable[..., Any]


def _fields(kind: type, names: str) -> Value:
    return Value(lambda value: [getattr(value, name) for name in names.split()], kind)


def _clock(kind: Any, names: str) -> Value:
    parts = _fields(kind, f"fold {names} hour minute second microsecond tzinfo").parts
    return Value(parts, lambda fold, *rest: kind(*rest, fold=fold))


def _each(kind: Any) -> Value:
    return Value(lambda value: list(kind.__iter__(value)), lambda *items: kind(items))


# A subclass comes before its base.
VALUES: dict[type, Value] = {
    int: Value(lambda value: [hex(int.__int__(value))], lambda text: int(text, 16)),
    float: Value(lambda value: [float.__float__(value)], float),
    str: Value(lambda value: [str.__str__(value)], str),
    bytes: Value(lambda value: [bytes.hex(value)], bytes.fromhex),
    tuple: _each(tuple),
    frozenset: _each(frozenset),
    complex: _fields(complex, "real imag"),
    range: _fields(range, "start stop step"),
    slice: _fields(slice, "start stop step"),
    Decimal: Value(lambda value: [Decimal.__str__(value)], Decimal),
    Fraction: _fields(Fraction, "numerator denominator"),
    datetime.datetime: _clock(datetime.datetime, "year month day"),
    datetime.date: _fields(datetime.date, "year month day"),
    datetime.time: _clock(datetime.time, ""),
    datetime.timedelta: _fields(datetime.timedelta, "days seconds microseconds"),
    datetime.timezone: Value(lambda value: value.__getinitargs__(), datetime.timezone),
    uuid.UUID: _fields(uuid.UUID, "hex"),
    pathlib.Path: Value(lambda value: [str(value)], pathlib.Path),
    pathlib.PurePath: Value(lambda value: [str(value)], pathlib.PurePath),
    re.Pattern: Value(lambda value: [value.pattern, value.flags], re.compile),
}
if sys.version_info >= (3, 9):
    import zoneinfo

    VALUES[zoneinfo.ZoneInfo] = _fields(zoneinfo.ZoneInfo, "key")

# A subclass of one of these keeps its class and its methods. That of another value loses them.
EXTENSIBLE = (int, float, str, bytes, tuple, frozenset)
# These can change, so each side keeps one copy, and tells the other of changes.
CONTAINERS = (
    *(collections.OrderedDict, collections.defaultdict, collections.Counter, dict),
    *(list, set, bytearray, collections.deque, types.SimpleNamespace),
)
BY_NAME = {kind.__name__: kind for kind in (*VALUES, *CONTAINERS, *ATOMS, object)}


def base_of(kind: type) -> Any:
    """The type above that it is, or extends. None if there is none."""
    return next((base for base in (*VALUES, *CONTAINERS) if issubclass(kind, base)), None)


def is_numpy(value: object, name: str) -> bool:
    kind = getattr(sys.modules.get("numpy"), name, ())
    if name == "ndarray" and type(value) is not kind:  # A masked one, say, is more than its bytes.
        return False
    return issubclass(type(value), kind) and not value.dtype.hasobject  # type: ignore[attr-defined]


def empty_array(dtype: str, *shape: int) -> Any:
    array = importlib.import_module("numpy").zeros(shape, dtype)
    if array.dtype.hasobject:  # Its bytes would be addresses.
        raise TypeError(dtype)
    return array


def empty(kind: Any, base: Any, setting: Any) -> Any:
    """`setting` is a defaultdict's factory, or a deque's length."""
    made = base.__new__(kind)
    if base is collections.defaultdict:
        base.__init__(made, setting)
    elif base is collections.deque:
        base.__init__(made, (), setting)
    return made


def setting_of(container: Any, base: Any) -> Any:
    name = {collections.defaultdict: "default_factory", collections.deque: "maxlen"}.get(base)
    return name and getattr(container, name)


def contents_of(container: Any, base: Any) -> list[Any]:
    """A `base` of None stands for a NumPy array. No method of a subclass is called."""
    if base is None:
        return [container.tobytes()]
    if base is types.SimpleNamespace:
        return contents_of(vars(container), dict)
    if issubclass(base, dict):
        return [*base.keys(container), *base.values(container)]
    return list(base.__iter__(container))


def fill(container: Any, base: Any, contents: list[Any]) -> None:
    if base is None:
        flat = sys.modules["numpy"].frombuffer(contents[0], container.dtype)
        container[...] = flat.reshape(container.shape)
    elif base is types.SimpleNamespace:
        fill(vars(container), dict, contents)
    elif issubclass(base, dict):
        half = len(contents) // 2
        base.clear(container)
        for key, value in zip(contents[:half], contents[half:]):
            base.__setitem__(container, key, value)
    else:
        base.clear(container)
        (base.update if base is set else base.extend)(container, contents)
