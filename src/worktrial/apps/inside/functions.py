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
from typing import Any, Callable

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


def schema_of(hint: Any) -> dict[str, Any]:
    """Empty, which allows anything, for a type that JSON has no word for."""
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    name = getattr(origin, "__name__", "")
    if hasattr(hint, "__metadata__"):  # Annotated[str, "What it is."]
        told = [note for note in hint.__metadata__ if isinstance(note, str)]
        return dict(schema_of(parts[0]), **({"description": " ".join(told)} if told else {}))
    if origin is typing.Union or name == "UnionType":
        kinds = [schema_of(part) for part in parts if part is not type(None)]  # Gemini's wish.
        return kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    if origin is typing.Literal or isinstance(hint, enum.EnumMeta):
        values = list(parts) or [member.value for member in hint]
        return dict(schema_of(type(values[0])), enum=values)
    if hasattr(hint, "__total__"):  # A TypedDict.
        properties = {key: schema_of(part) for key, part in hints_of(hint).items()}
        needed = getattr(hint, "__required_keys__", ())
        required = [
            k for k, part in hints_of(hint).items() if k in needed and not is_optional(part)
        ]
        return {"type": "object", "properties": properties, "required": required}
    kind = {"Sequence": "array", "Mapping": "object"}.get(name) or _NAMES.get(origin)
    if kind == "array":
        is_uniform = parts and (origin is not tuple or parts[-1] is ...)
        return {"type": kind, "items": schema_of(parts[0]) if is_uniform else {}}
    return {"type": kind} if kind else {}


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
    """A value that has been checked, with the members of enums in place of their values."""
    parts = [part for part in typing.get_args(hint) if part is not type(None)]
    if value is not None and isinstance(hint, enum.EnumMeta):
        return hint(value)
    if hasattr(hint, "__metadata__") or (is_optional(hint) and len(parts) == 1):
        return converted(value, parts[0])
    if isinstance(value, list) and len(parts) == 1:
        return [converted(item, parts[0]) for item in value]
    if isinstance(value, dict) and hasattr(hint, "__total__"):
        return fields_as(value, hints_of(hint), getattr(hint, "__required_keys__", ()))
    return value


def fields_as(given: dict[str, Any], hints: dict[str, Any], needed: Any) -> dict[str, Any]:
    """Models write null for what they leave out, so it stays only where the type allows it."""
    return {
        key: converted(item, hints.get(key))
        for key, item in {**dict.fromkeys(needed), **given}.items()
        if item is not None or key in needed or is_optional(hints.get(key))
    }


def is_optional(hint: Any) -> bool:
    inner = typing.get_args(hint)[0] if hasattr(hint, "__metadata__") else hint
    return type(None) in typing.get_args(inner)


class Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self._function, self._hints = name, function, hints_of(function)
        _, *parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        needed = [p.name for p in named if p.default is p.empty]
        self._needed = needed
        properties = {p.name: schema_of(self._hints.get(p.name, Any)) for p in named}
        required = [name for name in needed if not is_optional(self._hints.get(name))]
        self._schema = {"type": "object", "properties": properties, "required": required}

    def described(self) -> dict[str, Any]:
        description = inspect.getdoc(self._function) or ""
        return {"name": self.name, "description": description, "inputSchema": self._schema}

    def call(self, state: Any, given: dict[str, Any]) -> str:
        arguments = fields_as(checked(given, self._schema, self.name), self._hints, self._needed)
        result = self._function(state, **arguments)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        return result if isinstance(result, str) else "Done." if result is None else as_json(result)


def as_json(value: Any) -> str:
    def plainly(odd: Any) -> Any:
        if isinstance(odd, (set, frozenset)):
            return sorted(odd, key=str)
        return odd.value if isinstance(odd, enum.Enum) else str(odd)

    return json.dumps(value, ensure_ascii=False, default=plainly)


def functions_of(module: Any) -> dict[str, Function]:
    """Those that it only imports are no tools, unless `__all__` names them."""
    own = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
        and inspect.isfunction(inspect.unwrap(value))
        and not name.startswith("_")
    ]
    return {name: Function(name, getattr(module, name)) for name in getattr(module, "__all__", own)}


def answer(request: dict[str, Any], functions: dict[str, Function], state: Any) -> dict[str, Any]:
    if request["method"] != "tools/call":
        return {"tools": [function.described() for function in functions.values()]}
    params, is_error = request["params"], False
    try:
        text = functions[params["name"]].call(state, params["arguments"])
    except Exception as error:  # noqa: BLE001 - it is the tool's answer, with no line of its source
        is_error, text = True, str(error)
        if isinstance(error, KeyError) or not text:
            text = f"{type(error).__name__} {text}".strip()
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
    functions = functions_of(importlib.import_module("tools"))
    for request in map(json.loads, requests):
        if "id" in request:
            result = answer(request, functions, state)
            print(json.dumps({"id": request["id"], "result": result}), file=replies, flush=True)
    with open(path, "wb") as end:
        end.write(as_json(state).encode(errors="replace"))
    os._exit(0)  # Whatever threads the tools have started.


if __name__ == "__main__":
    main()
