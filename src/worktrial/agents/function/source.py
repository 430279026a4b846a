"""Finds a function's source without running it: its module, and its project's that it imports."""

import ast
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from worktrial.agents.function.watching import digest_of_source, is_library
from worktrial.core.agent import function_name
from worktrial.core.errors import SettingError, suggest
from worktrial.core.text import shorten, shown
from worktrial.core.tree import digest_of

_NAME = re.compile(r"(?P<module>[^:]+):(?P<attribute>\w+(\.\w+)*)")


@dataclass(frozen=True)
class Source:
    name: str  # MODULE:ATTRIBUTE
    search: tuple[str, ...]  # Where modules are looked for.
    modules: dict[str, tuple[Path, str]]  # By name, each with its file and that file's digest.
    pickle: bytes | None = None  # Of a function that cannot be imported, such as a notebook's.

    @property
    def folders(self) -> list[str]:
        """Those that hold its modules, and so perhaps its prompts. No library's is among them."""
        return sorted(
            {
                str(path.parent)
                for name, (path, _) in self.modules.items()
                if "." in name or path.name == "__init__.py" or not is_library(str(path))
            }
        )

    @property
    def digest(self) -> str:
        own = {name: digest for name, (_, digest) in self.modules.items()}
        return digest_of([own, self.pickle and hashlib.sha256(self.pickle).hexdigest()])


def find_source(function: str | Callable[..., Any], base: Path) -> Source:
    """`base` is the experiment's folder, which is searched first, and then the working one."""
    search = tuple(
        dict.fromkeys(map(os.path.abspath, [str(base), ".", *sys.path, f"{base}/src", "src"]))
    )
    name = function_name(function)
    if not isinstance(function, str) and not _is_importable(function):
        return Source(name, search, {}, _pickled(function))
    if not isinstance(function, str):
        search = tuple(map(os.path.abspath, sys.path))  # As its caller found it.
    if not (parts := _NAME.fullmatch(name)):
        raise SettingError("function", "should be MODULE:FUNCTION, such as support:answer.")
    module = parts["module"]
    if module.endswith(".py"):
        file = Path(os.path.abspath(base / os.path.expanduser(module)))
        module, search = file.stem, (str(file.parent), *search)
    if (spec := _locate(module, search)) is None or not spec.has_location:
        near = [path.stem for path in base.glob("*.py")]
        raise SettingError(
            "function",
            f"there is no module '{parts['module']}' in {shown(base)}, nor is one installed. "
            + (suggest(module, near) if near else "Put it beside the experiment."),
        )
    return Source(f"{module}:{parts['attribute']}", search, _with_imports(spec, search))


def _is_importable(function: Callable[..., Any]) -> bool:
    module, _, attribute = function_name(function).partition(":")
    found = sys.modules.get(module)
    if module == "__main__" or getattr(found, attribute, None) is not function:
        return False
    # pytest can load a module under a name by which nobody else would find it.
    spec = _locate(module, sys.path)
    return spec is not None and spec.origin == getattr(found, "__file__", None)


def _pickled(function: Callable[..., Any]) -> bytes:
    import cloudpickle

    module = sys.modules.get(function_name(function).partition(":")[0])
    is_hidden = module is not None and _locate(module.__name__, sys.path) is None
    if by_value := module if is_hidden and module and module.__name__ != "__main__" else None:
        cloudpickle.register_pickle_by_value(by_value)
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:  # noqa: BLE001 - any object's own way of being pickled may raise
        raise SettingError(
            "function",
            f"cannot be sent to a worker process ({shorten(str(error), 200)}). Make clients and "
            "connections inside the function, or move it into a file and import it.",
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(by_value)


def _locate(name: str, search: Sequence[str]) -> ModuleSpec | None:
    """As `import` would, but no package's own code is run."""
    top, *rest = name.split(".")
    if not top or top == "__main__":
        return None
    PathFinder.invalidate_caches()
    spec = PathFinder.find_spec(top, list(search))
    if spec is None and top not in sys.modules:
        spec = find_spec(top)  # An editable install may have a finder of its own.
    for part in rest:
        if spec is None or not spec.submodule_search_locations:
            return None
        # By its last name alone, or a namespace package would want its parent imported.
        parent, spec = spec, PathFinder.find_spec(part, list(spec.submodule_search_locations))
        if spec:
            spec.name = f"{parent.name}.{part}"
    return spec


def _with_imports(first: ModuleSpec, search: Sequence[str]) -> dict[str, tuple[Path, str]]:
    """A library is known by its version, unless the function is in it."""
    own = first.name.partition(".")[0]
    modules: dict[str, tuple[Path, str]] = {}
    waiting, seen = list(_with_parents(first.name)), set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        spec = _locate(name, search)
        if spec is None or not spec.has_location or not spec.origin:
            continue
        top = name.partition(".")[0]
        if top != own and (top == "worktrial" or is_library(spec.origin)):
            continue
        content = (path := Path(spec.origin)).read_bytes()
        modules[name] = path, digest_of_source(content)
        if path.suffix == ".py":
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            waiting += _imported_by(content, package)
    return modules


def _imported_by(content: bytes, package: str) -> Iterator[str]:
    try:
        nodes = ast.walk(ast.parse(content))
    except (SyntaxError, ValueError, RecursionError):
        return  # Importing it will say where.
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (name for alias in node.names for name in _with_parents(alias.name))
        elif isinstance(node, ast.ImportFrom):
            start = package.rsplit(".", node.level - 1)[0] if node.level else ""
            for alias in node.names:
                yield from _with_parents(".".join(filter(None, (start, node.module, alias.name))))


def _with_parents(name: str) -> Iterator[str]:
    parts = name.split(".")
    return (".".join(parts[:count]) for count in range(1, len(parts) + 1))
