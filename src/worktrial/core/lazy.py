"""Lets a module export names that are imported only when they are asked for."""

import ast
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


def imported_on_use(module: str, file: str) -> Callable[[str], Any]:
    """A `__getattr__` that gives what the module's `if TYPE_CHECKING:` block imports."""

    @cache
    def origins() -> dict[str, tuple[str, str]]:
        blocks = (
            node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If)
        )
        imports = (
            node for block in blocks for node in block.body if isinstance(node, ast.ImportFrom)
        )
        return {
            a.asname or a.name: (str(node.module), a.name) for node in imports for a in node.names
        }

    def find(name: str) -> Any:
        if name.startswith("__") or name not in origins():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        source, attribute = origins()[name]
        if hasattr(origin := import_module(source), attribute):
            return getattr(origin, attribute)
        return import_module(f"{source}.{attribute}")

    return find
