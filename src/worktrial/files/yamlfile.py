"""Reads a YAML file into `Settings`, with errors that name the line and the mend."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from worktrial.core.errors import InputError, SettingError, suggest
from worktrial.core.text import shorten, shown
from worktrial.core.units import MB
from worktrial.files.text import read_text

MAX_BYTES = 1 * MB
MAX_VALUES = 200_000  # Aliases can make a small file expand without end.

_BAD_ESCAPE = "a \\u escape stands for no character. Type the character, or use single quotes."

Place = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    """Plain data, and where each value came from: a line of a file, or a flag."""

    data: Any
    path: Path | None = None
    lines: dict[Place, int] = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)  # By the top-level key that each sets.
    origins: dict[Place, tuple["Document", Place]] = field(default_factory=dict)  # If merged.

    def problem(self, place: Place, message: str) -> str:
        place = tuple(part for part in place if part not in ("", "[key]"))
        for size in range(len(place), 0, -1):
            if origin := self.origins.get(place[:size]):
                return origin[0].problem((*origin[1], *place[size:]), message)
        if place and place[0] in self.flags:
            return f"{self.flags[str(place[0])]}: {message}"
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        while place and place not in self.lines:
            place = place[:-1]
        file = f"{shown(self.path)}:{self.lines.get(place, 1)}" if self.path else ""
        return ": ".join(part for part in (file, key.lstrip("."), message) if part)

    @contextmanager
    def blaming(self, place: Place) -> Iterator[None]:
        """Give the file and line of `place` to errors that do not know where they came from."""
        try:
            yield
        except SettingError as error:
            raise InputError(self.problem((*place, error.key), str(error))) from None

    def refuse_newer_than(self, newest: int) -> None:
        version = self.data.get("version") if isinstance(self.data, dict) else None
        if isinstance(version, int) and version > newest:
            message = f"this worktrial reads up to version {newest}. Upgrade worktrial."
            raise InputError(self.problem(("version",), message))

    def validate(self, model: type[Model], data: Any, at: Place = ()) -> Model:
        """Check `data`, which stands at the place `at` in this document."""
        try:
            return model.model_validate(data)
        except ValidationError as error:
            explained = (_explain(model, details) for details in error.errors())
            raise InputError(*(self.problem(at + p, text) for p, text in explained)) from None


def read_yaml(path: Path) -> Document:
    text = read_text(path, MAX_BYTES)
    builder = _Builder(path)
    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        if root is None:
            raise InputError(f"{shown(path)}: the file is empty.")
        return Document(builder.build(root, ()), path, builder.lines)
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_problem(path, text, error)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{shown(path)}:{line}: a control character. Delete it.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{shown(path)}: {_BAD_ESCAPE}") from None
    except RecursionError:
        raise InputError(f"{shown(path)}: nested too deeply, or an alias holds itself.") from None


def _syntax_problem(path: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    # YAML counts more characters as line ends than an editor does.
    line = text.count("\n", 0, mark.index) if mark else 0
    mend = "Check the indentation and the brackets, and quote text that holds ': ' or ' #'."
    if re.match(r" *\t", text.split("\n")[line]):
        mend = "Indent with spaces, not tabs."
    else:
        mend = mend_of_pasting(text) or mend
    return f"{shown(path)}:{line + 1}: not valid YAML: {error.problem}. {mend}"


def mend_of_pasting(text: str) -> str | None:
    """For what comes along when text is copied from a page."""
    if "\xa0" in text:
        first = text.count("\n", 0, text.index("\xa0")) + 1
        return f"Line {first} has a no-break space, which looks like a space. Type it again."
    return "Delete the Markdown fences (```)." if text.lstrip().startswith("```") else None


class _Builder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Place, int] = {}
        self.values = 0

    def build(self, node: yaml.Node, place: Place) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise InputError(f"{shown(self.path)}: more than {MAX_VALUES:,} values.")
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        assert isinstance(node, yaml.ScalarNode)
        return self._text(node) if node.style else _plain_scalar(node.value)

    def _text(self, node: yaml.Node) -> str:
        """JSON spells a rare character as a pair of escapes, which the library leaves apart."""
        text: str = node.value
        try:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            where = f"{shown(self.path)}:{node.start_mark.line + 1}"
            raise InputError(f"{where}: {_BAD_ESCAPE}") from None

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            where = f"{shown(self.path)}:{line}"
            if not isinstance(key, str):
                raise InputError(f"{where}: a key must be text. Quote values that start with {{.")
            if (key := self._text(key_node)) in own:
                raise InputError(f"{where}: '{key}' is given twice. Keep one.")
            self.lines[(*place, key)] = line
            own[key] = self.build(value_node, (*place, key))
        for base in _merged(own):
            own = base | own
        return own


def _merged(mapping: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Take out the mappings that `<<` merges in. Anything else stays, as an unknown key."""
    value = mapping.get("<<")
    bases: list[Any] = value if isinstance(value, list) else [value]
    if all(isinstance(base, dict) for base in bases):
        del mapping["<<"]
        yield from bases


def _plain_scalar(text: str) -> Any:
    """Only what reads back the same is a number, so `007`, `1.10` and `no` stay as written.

    The model that receives such text knows whether it wants a number.
    """
    words = {"": None, "~": None, "null": None, "true": True, "false": False}
    if text.lower() in words:
        return words[text.lower()]
    if re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
        number = float(text) if "." in text else int(text)
        if str(number) == text:
            return number
    return text


def _explain(model: type[BaseModel], details: ErrorDetails) -> tuple[Place, str]:
    place, kind, value = tuple(details["loc"]), details["type"], details["input"]
    if kind == "extra_forbidden":
        if value is None and str(place[-1]).isdigit():
            return place[:-1], "a comma splits a number here. Write 0.5 or 1000, with no comma."
        return place, f"unknown key. {suggest(str(place[-1]), _keys_at(model, place[:-1]))}"
    if kind == "missing":
        return place[:-1], f"'{place[-1]}' is missing. Add it."
    if kind == "value_error":
        return place, str(details["ctx"]["error"])
    wanted = {
        "model_type": "should be keys with values",
        "dict_type": "should be keys with values",
        "list_type": "should be a list",
        "tuple_type": "should be a list",
        "string_type": "should be text (quote it)",
        "float_parsing": "should be a plain number such as 0.5",
        "int_parsing": "should be a whole number such as 1000",
        "string_pattern_mismatch": "should be a variable's name, of letters, digits and _",
        "too_short": "should have at least one item",
    }.get(kind, details["msg"].removeprefix("Input "))
    found = "empty" if value in (None, [], "") else shorten(repr(value), 60)
    return place, f"{wanted}, but is {found}."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    for part in place:
        if isinstance(part, str) and part in model.model_fields:
            model = _model_within(model.model_fields[part].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)
