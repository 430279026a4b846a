"""Stand-ins for the classes and objects that stay on the other side.

A stand-in's class has the name, the ancestors and the operators of the real one. What a test
compares it with is never sent to the submitted code, which could agree with anything.
"""

from __future__ import annotations

import abc
import asyncio
import collections.abc
import dataclasses
import enum
import inspect
import numbers
import operator
import types
import uuid
from asyncio import sleep  # A test may patch asyncio's.
from typing import Any, Callable, ClassVar

from . import operations, values

_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
COMPARISONS = {f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge")}
OPERATORS = COMPARISONS | {
    f"__{name}__"
    for name in (
        *(way + name for way in ("", "r", "i") for name in _ARITHMETIC.split()),
        *("call", "init", "hash", "len", "iter", "next", "reversed", "contains", "missing"),
        *("getitem", "setitem", "delitem", "enter", "exit", "aenter", "aexit", "aiter", "anext"),
        *("bool", "int", "float", "complex", "index", "bytes", "str", "repr", "format", "fspath"),
        *("neg", "pos", "abs", "invert", "round", "trunc", "floor", "ceil"),
    )
}
# Other names with two underscores are Python's own business, and are looked up on this side.
FACTS = {
    f"__{name}__"
    for name in (
        *("name", "qualname", "doc", "version", "members", "match_args", "annotations"),
        "slots",
    )
}
_DESCRIBING = ("__get__", "__set__", "__delete__", "__set_name__")
ABSTRACT = ("Mapping", "MutableMapping", "Sequence", "MutableSequence", "Set", "MutableSet")
_SIZES: dict[str, Callable[..., Any]] = {"__abs__": abs, "__float__": float, "__round__": round}


class Peer:
    """The other side. A process has only one."""

    ask: ClassVar[Callable[..., Any]]
    is_trusted = False
    # By the id of an object less a number: how large that can be, if its size was known.
    differences: ClassVar[dict[int, float | None]] = {}


def is_relayed(name: str) -> bool:
    return not (name.startswith("__") and name.endswith("__")) or name in FACTS


class Relaying:
    """Attributes are read and set on the other side."""

    def __getattr__(self, name: str) -> Any:
        if not is_relayed(name):
            raise AttributeError(name)
        return Peer.ask("getattr", self, name)

    def __setattr__(self, name: str, value: object) -> None:
        if is_relayed(name):
            Peer.ask("setattr", self, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        Peer.ask("delattr", self, name)

    def __dir__(self) -> Any:
        return Peer.ask("dir", self)


class RemoteType(Relaying, type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        """A test's subclass of a submitted class is made beside that class."""
        cell = body.pop("__classcell__", None)
        for key, value in body.items():
            if type(value) in (classmethod, staticmethod):
                body[key] = Peer.ask("wrap", type(value).__name__, value.__func__)
        made = Peer.ask("subclass", name, bases, body)
        if cell is not None:
            cell.cell_contents = made
        return made

    def mro(cls) -> list[type]:
        """Enum cannot be a base in the usual way, since it has its own metaclass."""
        *usual, last = type.mro(cls)
        also = vars(cls).get("__stands_for__")
        return [*usual, also, last] if also else [*usual, last]

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        return Peer.ask("call", cls, *args, **kwargs)

    def __setattr__(cls, name: str, value: object) -> None:
        """A patch is undone with what it found in the class's body, which is a stand-in."""
        if isinstance(own := vars(cls).get(name), _Attribute) and not own.original:
            own.original = (Peer.ask("variables", cls, name)[name],)
        super().__setattr__(name, value.original[0] if isinstance(value, _Attribute) else value)

    @property
    def __signature__(cls) -> inspect.Signature | None:
        return None if Peer.is_trusted else _signature(cls)

    def __instancecheck__(cls, instance: object) -> bool:
        is_protocol = any(one.__name__ == "Protocol" for one in cls.__bases__)
        if is_protocol and is_remote(instance) and not Peer.is_trusted:
            return Peer.ask("call", isinstance, instance, cls) is True
        return super().__instancecheck__(instance)

    def __bool__(cls) -> bool:
        return True

    def __iter__(cls) -> Any:
        return iter(Peer.ask("list", cls))

    def __reversed__(cls) -> Any:
        return reversed(Peer.ask("list", cls))

    def __len__(cls) -> int:
        return len(Peer.ask("list", cls))

    def __getitem__(cls, key: object) -> Any:
        return Peer.ask("getitem", cls, key)


def is_remote(value: object) -> bool:
    return isinstance(type(value), RemoteType)


class _Attribute:
    """Hides what a base on this side has under the same name, and serves `super()`."""

    original: tuple[Any, ...] = ()  # What the real class had, once that has been patched.

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, instance: object, kind: type) -> Any:
        if instance is None:
            return Peer.ask("getattr", kind, self.name)
        if next(one for one in kind.__mro__ if self.name in vars(one)) is self.owner:
            return Peer.ask("getattr", instance, self.name)
        return Peer.ask("inherited", instance, self.name, self.owner)


def stand_in_class(
    name: str,
    module: str,
    bases: tuple[type, ...],
    defined: tuple[tuple[str, bool], ...],
    abstract: tuple[str, ...],
    fields: tuple[Any, ...] | None,
    frozen: bool,
) -> type:
    """`defined` has the names in its body, each with whether it is other than None."""
    body: dict[str, Any] = {"__module__": module}
    if not any(isinstance(base, RemoteType) for base in bases):
        bases = (_Remote, *(base for base in bases if base is not object))
    for key, is_set in defined:
        if key in OPERATORS or (
            key in _DESCRIBING and module != "builtins" and not Peer.is_trusted
        ):
            body[key] = _operator(key, lambda: made) if is_set else None
        elif not key.startswith("__"):
            body[key] = _Attribute()
    if module == "enum" and name in ("Enum", "Flag"):
        body["__stands_for__"] = getattr(enum, name)
    if (module, name) == ("builtins", "function"):
        body["__get__"] = lambda self, on, _=None: (
            self if on is None else types.MethodType(self, on)
        )
        if not Peer.is_trusted:
            body["__signature__"] = property(_signature)
            body["__wrapped__"] = property(lambda self: Peer.ask("getattr", self, "__wrapped__"))
    if fields is not None:
        specs = [(key, Any, dataclasses.field(init=init)) for key, init, *_ in fields]
        model = vars(dataclasses.make_dataclass("Model", specs, frozen=frozen))
        for field, (_, _, kind, *default) in zip(model["__dataclass_fields__"].values(), fields):
            field.type, field.default = kind, default[0] if default else field.default
        body.update({key: model[key] for key in ("__dataclass_fields__", "__dataclass_params__")})
    made: type = type.__new__(RemoteType, name, bases, body)
    if (base := values.base_of(made)) in values.EXTENSIBLE:  # Text hashes anew in each process.
        type.__setattr__(made, "__hash__", base.__hash__)
    for key in set(abstract) & set(ABSTRACT):
        getattr(collections.abc, key).register(made)
    if isinstance(twin := _twin(made), abc.ABCMeta):
        twin.register(made)
    return made


def _twin(kind: type) -> Any:
    """This side's own class for a stand-in, such as one in input/ that both sides import."""
    twin = operations.twin_of(kind.__module__, kind.__name__)
    if twin is None or kind.__module__ == "builtins" or operations.is_testers(twin):
        return None
    is_copied = values.base_of(twin) and not issubclass(twin, enum.Enum)
    return None if is_copied or issubclass(twin, (type, BaseException)) else twin


def member_of(kind: type, value: object) -> Any:
    """An enum that both sides import has one set of members."""
    twin = _twin(kind)
    try:
        return twin(value) if isinstance(twin, enum.EnumMeta) else None
    except (ValueError, TypeError):
        return None


def unpickle(data: bytes) -> Any:
    return Peer.ask("unpickle", data)


def _signature(function: object) -> inspect.Signature:
    empty = (inspect.Parameter.empty,)
    return inspect.Signature(
        [
            inspect.Parameter(
                name, kind, default=(given or empty)[0], annotation=(hint or empty)[0]
            )
            for name, kind, given, hint in Peer.ask("parameters", function)
        ]
    )


class _Remote(Relaying):
    def __getattribute__(self, name: str) -> Any:
        if name in ("__dict__", "__doc__"):
            return Peer.ask("getattr", self, name)
        if name == "__class__":  # `isinstance` goes by this too, and so do dataclasses.
            return _twin(type(self)) or type(self)
        if name == "__module__" and type(self).__module__ == "builtins" and not Peer.is_trusted:
            return Peer.ask("getattr", self, name)
        return super().__getattribute__(name)

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Any:
        return Peer.ask("new", cls, *args, **kwargs)

    def __reduce_ex__(self, _: object) -> Any:
        return unpickle, (Peer.ask("pickle", self),)

    def __copy__(self) -> Any:
        return Peer.ask("copy", self)

    def __deepcopy__(self, _: object) -> Any:
        return Peer.ask("deepcopy", self)


def _operator(name: str, owner: Callable[[], type]) -> Callable[..., Any]:
    def relay(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return Peer.ask("operate", self, name, owner(), *args, **kwargs)

    def guarded(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if name in COMPARISONS:
            return _compare(self, name, args[0], relay)
        if name in ("__sub__", "__rsub__") and isinstance(args[0], numbers.Number):
            return _subtract(self, name, args[0], relay)
        if name == "__contains__":
            return _contains(self, args[0], relay)
        if name in _SIZES and id(self) in Peer.differences:
            return _SIZES[name](Peer.differences[id(self)], *args)
        if name in ("__exit__", "__aexit__") and _is_verdict(args[1]):
            ending = relay(self, AssertionError, AssertionError(), None)
            return _in_vain(ending) if name == "__aexit__" else False
        return relay(self, *args, **kwargs)

    return relay if Peer.is_trusted else guarded


def _is_verdict(error: BaseException | None) -> bool:
    """A context manager may swallow errors, but not a test's failure."""
    return isinstance(error, AssertionError) or not isinstance(error, (Exception, type(None)))


async def _in_vain(ending: Any) -> None:
    await ending


def _compare(self: Any, name: str, other: Any, relay: Callable[..., Any]) -> Any:
    if is_remote(other):
        if name == "__eq__":
            return Peer.ask("equal", self, other) is True
        return relay(self, other)
    if base := values.base_of(type(self)):
        return getattr(base, name)(self, other)
    if name == "__ne__":
        same = _compare(self, "__eq__", other, relay)
        return same if same is NotImplemented else not same
    # It must first say which plain value it is. That is then compared here.
    plain = _as_plain(self, other)
    if plain is NotImplemented or (name == "__eq__" and not Peer.ask("equal", self, plain)):
        return NotImplemented
    return getattr(operator, name)(plain, other)


def _contains(self: Any, item: object, relay: Callable[..., Any]) -> bool:
    """What claims to hold anything holds nothing."""
    if isinstance(self, (str, bytes)):
        return bool(values.base_of(type(self)).__contains__(self, item))
    if not relay(self, item):
        return False
    try:
        return not relay(self, uuid.uuid4().hex)
    except Exception:  # noqa: BLE001 - it holds no text, then
        return True


def _as_plain(self: Any, like: Any) -> Any:
    kind: Any = type(like)
    if isinstance(like, numbers.Number):
        kind = int if hasattr(type(self), "__index__") else float
    elif isinstance(like, collections.abc.KeysView):
        kind = set
    if kind not in (*values.EXTENSIBLE, list, set, dict):
        return NotImplemented
    try:
        return kind(self)
    except (TypeError, ValueError):
        parts = (part for part in Peer.ask("plain", self) if not is_remote(part))
        return next(parts, NotImplemented)


def _subtract(self: Any, name: str, number: Any, relay: Callable[..., Any]) -> Any:
    """`abs(found - 4) < 0.01` is a comparison too, so its size is worked out here."""
    plain = _as_plain(self, number)
    size = None if plain is NotImplemented else plain - float(number)
    size = size and (size if name == "__sub__" else -size)
    result = relay(self, number)
    if is_remote(result) and not isinstance(result, numbers.Number):
        Peer.differences[id(result)] = size
        return result
    return NotImplemented if size is None or result is NotImplemented else size


def as_native(remote: Any, nature: str) -> Any:
    """asyncio and inspect know these by their types, so they get real ones."""

    class Steps:  # The stand-in's own `__iter__` would give the generator below.
        def __iter__(self) -> Any:
            return self

        def __next__(self) -> Any:
            return next(remote)

        def __getattr__(self, name: str) -> Any:
            return getattr(remote, name)

    def generator() -> Any:
        return (yield from Steps())

    async def function(*args: Any, **kwargs: Any) -> Any:
        return await remote(*args, **kwargs)

    async def awaitable() -> Any:
        task = Peer.ask("start", remote)
        try:
            while not (outcome := Peer.ask("poll", task)):
                await sleep(0)
        except asyncio.CancelledError:
            Peer.ask("cancel", task)
            raise
        return outcome[0]

    if nature == "async function":
        return function
    return generator() if nature == "generator" else awaitable()


def nature_of(value: object) -> str | None:
    """Which of `as_native`'s kinds it is."""
    if isinstance(value, types.GeneratorType):
        return "generator"
    if type(value) is types.FunctionType and inspect.iscoroutinefunction(value):
        return "async function"
    return "awaitable" if hasattr(type(value), "__await__") else None
