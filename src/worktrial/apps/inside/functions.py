"""Serves the public functions of tools.py by MCP, and saves the state when its input ends."""

from __future__ import annotations

import contextlib
import enum
import importlib
import inspect
import json
import os
import sys
import typing
from typing import Any, Callable, Collection

_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    list: "array",
    tuple: "array",
    set: "array",
    dict: "object",
}
_IN_WORDS = {"array": "a list", "object": "an object", "integer": "a whole number"}
# By name, since importing their modules would slow every app's start.
_BY_NAME: dict[str, dict[str, Any]] = {
    "Sequence": {"type": "array"},
    "Mapping": {"type": "object"},
    "Decimal": {"type": "number"},
    "UUID": {"type": "string"},
    "date": {"type": "string", "description": "A date, as in 2026-03-31."},
    "datetime": {"type": "string", "description": "A time, as in 2026-03-31T14:30:00."},
}


def schema_of(hint: Any, within: tuple[Any, ...] = ()) -> dict[str, Any]:
    """Empty, which allows anything, for a type that JSON has no word for."""
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    name = getattr(origin, "__name__", "")
    if hasattr(hint, "__metadata__"):  # Annotated[str, "What it is."], or with pydantic's Field.
        notes = (getattr(note, "description", note) for note in hint.__metadata__)
        told = " ".join(note for note in notes if isinstance(note, str))
        return dict(schema_of(parts[0], within), **({"description": told} if told else {}))
    if origin is typing.Union or name == "UnionType":  # Gemini refuses `anyOf` with null.
        kinds = [schema_of(part, within) for part in parts if part is not type(None)]
        return kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    if origin is typing.Literal or isinstance(hint, enum.EnumMeta):
        values = list(parts) or [member.value for member in hint]
        return dict(schema_of(type(values[0])), enum=values)
    if fields := fields_of(hint):
        return {"type": "object"} if hint in within else fields.schema((*within, hint))
    schema = dict(_BY_NAME.get(name) or ({"type": _NAMES[origin]} if origin in _NAMES else {}))
    if schema.get("type") == "array":
        is_uniform = parts and (origin is not tuple or parts[-1] is ...)
        schema["items"] = schema_of(parts[0], within) if is_uniform else {}
    return schema


class Fields:
    """Of a function, or of a type that is a JSON object."""

    def __init__(self, hints: dict[str, Any], needed: Collection[str]) -> None:
        self._hints, self._needed = hints, needed

    def schema(self, within: tuple[Any, ...] = ()) -> dict[str, Any]:
        hints = self._hints
        properties = {key: schema_of(hint, within) for key, hint in hints.items()}
        required = [key for key in hints if key in self._needed and not is_optional(hints[key])]
        return {"type": "object", "properties": properties, "required": required}

    def converted(self, given: dict[str, Any]) -> dict[str, Any]:
        """Models write null for what they leave out, so it stays only where the type allows it."""
        left_out = {key: None for key in sorted(self._needed) if key not in given}
        return {
            key: converted(item, self._hints.get(key))
            for key, item in {**given, **left_out}.items()
            if item is not None or key in self._needed or is_optional(self._hints.get(key))
        }


def fields_of(hint: Any) -> Fields | None:
    if hasattr(hint, "__total__"):  # A TypedDict.
        return Fields(hints_of(hint), getattr(hint, "__required_keys__", ()))
    if model := getattr(hint, "model_fields", None):  # pydantic's.
        hints = {key: noted(field.annotation, field.description) for key, field in model.items()}
        return Fields(hints, [key for key, field in model.items() if field.is_required()])
    if hasattr(hint, "__dataclass_fields__"):
        hints, parameters = hints_of(hint), inspect.signature(hint).parameters
        needed = [key for key, one in parameters.items() if one.default is one.empty]
        return Fields({key: hints.get(key) for key in parameters}, needed)
    return None


def noted(hint: Any, note: Any) -> Any:
    annotated: Any = getattr(typing, "Annotated", None)
    return annotated[hint, note] if annotated and note else hint


def hints_of(owner: Any) -> dict[str, Any]:
    extras: dict[str, Any] = {"include_extras": True} if sys.version_info >= (3, 9) else {}
    return typing.get_type_hints(owner, **extras)


def checked(value: Any, schema: dict[str, Any], name: str) -> Any:
    """The value as the function expects it. A real service would refuse one of another type."""
    for option in schema.get("anyOf", ()):
        with contextlib.suppress(ValueError):
            return checked(value, option, name)
    kind = schema.get("type")
    if (kind, type(value)) == ("number", int):
        value = float(value)
    elif (kind, type(value)) == ("integer", float) and value.is_integer():
        value = int(value)
    if "anyOf" in schema or kind not in (None, _NAMES[type(value)]):
        kinds = [option.get("type") for option in schema.get("anyOf", [schema])]
        words = " or ".join(_IN_WORDS.get(each, f"a {each}") for each in kinds)
        raise ValueError(f"{name} should be {words}.")
    if value not in schema.get("enum", [value]):
        raise ValueError(f"{name} should be one of {json.dumps(schema['enum'])}.")
    if kind == "array":
        return [checked(item, schema["items"], f"Each of {name}") for item in value]
    if "properties" not in schema:
        return value
    known, required = schema["properties"], schema["required"]
    for key in value.keys() - known.keys():
        raise ValueError(f"{name} takes no '{key}'. It takes: {', '.join(known) or 'nothing'}.")
    for key in required:
        if key not in value:
            raise ValueError(f"{name} needs '{key}'.")
    return {
        key: None if item is None and key not in required else checked(item, known[key], f"'{key}'")
        for key, item in value.items()
    }


def converted(value: Any, hint: Any) -> Any:
    """A value that has been checked, as the type that is asked for."""
    parts = [part for part in typing.get_args(hint) if part is not type(None)]
    origin, name = typing.get_origin(hint), getattr(hint, "__name__", "")
    if value is None:
        return None
    if any(map(is_pydantics, getattr(hint, "__metadata__", ()))):  # It has limits of its own.
        return sys.modules["pydantic"].TypeAdapter(hint).validate_python(value)
    if hasattr(hint, "__metadata__") or (is_optional(hint) and len(parts) == 1):
        return converted(value, parts[0])
    if isinstance(value, list) and len(parts) == 1:
        items = [converted(item, parts[0]) for item in value]
        return set(items) if origin is set else items
    if isinstance(value, dict) and (fields := fields_of(hint)):
        return hint(**fields.converted(value))
    if isinstance(value, dict) and len(parts) == 2 and not is_optional(hint):
        return {key: converted(item, parts[1]) for key, item in value.items()}
    if name in ("date", "datetime"):
        return hint.fromisoformat(value)
    if name in ("Decimal", "UUID"):
        return hint(str(value))
    return hint(value) if isinstance(hint, enum.EnumMeta) else value


def is_pydantics(note: Any) -> bool:
    return type(note).__name__ == "FieldInfo"


def is_optional(hint: Any) -> bool:
    inner = typing.get_args(hint)[0] if hasattr(hint, "__metadata__") else hint
    return type(None) in typing.get_args(inner)


class Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self._function = name, function
        stated = hints_of(inspect.unwrap(function))
        _, *parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        fields = {p.name: p.default for p in named if is_pydantics(p.default)}
        self._defaults = {key: field for key, field in fields.items() if not field.is_required()}
        hints = {p.name: noted(stated.get(p.name, Any), fields.get(p.name)) for p in named}
        needed = [p.name for p in named if p.default is p.empty or p.name in fields]
        self._fields = Fields(hints, [key for key in needed if key not in self._defaults])
        self._schema = self._fields.schema()

    def described(self) -> dict[str, Any]:
        description = inspect.getdoc(self._function) or ""
        return {"name": self.name, "description": description, "inputSchema": self._schema}

    def call(self, state: Any, given: dict[str, Any]) -> str:
        arguments = {k: f.get_default(call_default_factory=True) for k, f in self._defaults.items()}
        arguments.update(self._fields.converted(checked(given, self._schema, self.name)))
        result = self._function(state, **arguments)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        return result if isinstance(result, str) else "Done." if result is None else as_json(result)


def as_json(value: Any) -> str:
    def plainly(odd: Any) -> Any:
        if isinstance(odd, (set, frozenset)):
            return sorted(odd, key=str)
        if hasattr(odd, "model_dump"):
            return odd.model_dump()
        if hasattr(odd, "__dataclass_fields__"):
            return {key: getattr(odd, key) for key in odd.__dataclass_fields__}
        if type(odd).__name__ == "Decimal":  # As text, 15 and 15.0 would differ.
            return float(odd)
        return odd.value if isinstance(odd, enum.Enum) else getattr(odd, "isoformat", odd.__str__)()

    return json.dumps(value, ensure_ascii=False, default=plainly)


def functions_of(module: Any) -> dict[str, Function]:
    """Those that it only imports are no tools, unless `__all__` names them."""
    unwrapped = {name: inspect.unwrap(v) for name, v in vars(module).items() if callable(v)}
    own = [
        name
        for name, value in unwrapped.items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_"
    ]
    return {name: Function(name, getattr(module, name)) for name in getattr(module, "__all__", own)}


def answer(request: dict[str, Any], functions: dict[str, Function], state: Any) -> dict[str, Any]:
    if request["method"] != "tools/call":
        return {"tools": [function.described() for function in functions.values()]}
    params, is_error = request["params"], False
    try:
        text = functions[params["name"]].call(state, params["arguments"])
    except Exception as error:  # noqa: BLE001 - it is the tool's answer, with no line of its source
        is_error, text = True, str(error) or type(error).__name__
        text = f"Not found: {text}" if isinstance(error, KeyError) else text
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def main() -> None:
    # A tool that prints or reads must not spoil the protocol.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    path = os.path.abspath("state.json")
    with open(path, "rb") as start:
        state = json.load(start)
    sys.path.insert(0, os.getcwd())
    # As part of a package, so that `from .helpers import ...` works too.
    package = sys.modules["_app"] = type(sys)("_app")
    package.__path__ = [os.getcwd()]
    functions = functions_of(importlib.import_module("_app.tools"))
    for request in map(json.loads, requests):
        if "id" in request:
            result = answer(request, functions, state)
            print(json.dumps({"id": request["id"], "result": result}), file=replies, flush=True)
    with open(path, "wb") as end:
        end.write(as_json(state).encode(errors="replace"))
    os._exit(0)  # Whatever threads the tools have started.


if __name__ == "__main__":
    main()
