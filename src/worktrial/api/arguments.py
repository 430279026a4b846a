"""From the values that Python gives to those that the command line would."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, get_args

from worktrial.core.errors import InputError, suggest

FilePath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = FilePath | Iterable[FilePath]
Names: TypeAlias = str | Iterable[str]

Function = TypeVar("Function", bound=Callable[..., Any])


def spelled_out(function: Function) -> Function:
    """Shows `help()` and notebooks the keys of a `**keywords: Unpack[Keys]`, as editors do."""
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    (keys,) = get_args(rest.annotation)
    more = (
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=None)
        for name in keys.__annotations__
        if name not in signature.parameters
    )
    plain = [each.replace(annotation=each.empty) for each in named]
    function.__signature__ = signature.replace(parameters=[*plain, *more])  # type: ignore[attr-defined]
    return function


def refuse_unknown(given: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    if unknown := [name for name in given if name not in known]:
        raise InputError(*(f"there is no option '{n}'. {suggest(n, known)}" for n in unknown))


def several(given: object) -> list[Any]:
    """For a flag that may be repeated: one value will do, as will any collection of them."""
    if given is None:
        return []
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def text_of(path: object, name: str) -> str:
    """A path stays text where it may be a URL, or `builtin:suite`."""
    if isinstance(path, str | os.PathLike) and "\0" not in (text := os.fsdecode(path)):
        return text
    raise InputError(f"{name}: should be a path, but is of type {type(path).__name__}.")


def texts_of(paths: Paths | None, name: str) -> list[str]:
    return [text_of(each, name) for each in several(paths)]


def path_of(path: object, name: str) -> Path:
    """No shell has expanded its ~."""
    return Path(os.path.expanduser(text_of(path, name)))


def optional_path(path: object, name: str) -> Path | None:
    return None if path is None else path_of(path, name)


def optional_text(path: object, name: str) -> str | None:
    return None if path is None else text_of(path, name)


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> None:
    """What the command line's parser checks of a flag that takes a whole number."""
    if value is None:
        return
    if not hasattr(value, "__index__") or not least <= (n := value.__index__()) <= (most or n):
        span = f"from {least} to {most:,}" if most else f"of {least} or more"
        raise InputError(f"{name}: should be a whole number {span}, but is {value!r}.")


def number_of(value: object, name: str) -> float | None:
    if not (value is None or isinstance(value, Real)):
        raise InputError(f"{name}: should be a number, such as 0.5, but is {value!r}.")
    return None if value is None else float(value)


def name_of(value: object, name: str) -> str | None:
    """Of a column. A data frame's may be a number."""
    if not (value is None or isinstance(value, str | Real)):
        raise InputError(f"{name}: should be the name of one column, but is {value!r}.")
    return None if value is None else str(value)


def pairs_of(given: object) -> list[str]:
    """As a flag of the form KEY=VALUE takes them."""
    if not isinstance(given, Mapping):
        return list(map(str, several(given)))
    return [f"{key}={each}" for key, value in given.items() for each in several(value)]
