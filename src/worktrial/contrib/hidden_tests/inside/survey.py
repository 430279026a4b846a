"""What the text of a test file says of its tests, which no submitted code can change."""

from __future__ import annotations

import ast
import builtins
from typing import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """All that are run when the file is imported."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*_FUNCTIONS, ast.expr)):
            yield from _statements(child)


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def written_tests(tree: ast.Module) -> dict[int, str]:
    """Their names by their first lines. A fixture or a helper whose name starts so is no test."""
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    called = {getattr(callee, "id", None) or getattr(callee, "attr", None) for callee in calls}
    fakes = (  # Classes that the tests make objects of.
        node for node in _statements(tree) if isinstance(node, ast.ClassDef) and node.name in called
    )
    helpers = {method for fake in fakes for method in fake.body}
    return {
        min(part.lineno for part in (node, *node.decorator_list)): node.name
        for node in _statements(tree)
        if isinstance(node, _FUNCTIONS)
        and node.name.startswith("test")
        and node.name not in called
        and node not in helpers
        and not any("'fixture'" in ast.dump(decorator) for decorator in node.decorator_list)
    }


def is_counted_by(tree: ast.Module, modules: set[str]) -> bool:
    """Whether the number of tests hangs on the module, as with parameters that it lists."""
    theirs = _imported_from(tree, modules)

    def is_sized_by_it(node: ast.AST) -> bool:
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return any(isinstance(one, ast.Starred) and is_sized_by_it(one) for one in node.elts)
        if isinstance(node, ast.Dict) and all(node.keys):
            return False
        if isinstance(node, _COMPREHENSIONS):
            loops = node.generators
            return any(is_sized_by_it(part) for loop in loops for part in (loop.iter, *loop.ifs))
        return bool(_names(node) & theirs)

    for node in _statements(tree):
        if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            if node.value and is_sized_by_it(node.value):
                theirs |= _names(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        elif isinstance(node, _FUNCTIONS) and _names(node) & theirs:
            theirs.add(node.name)
        elif isinstance(node, ast.For) and is_sized_by_it(node.iter):
            return True
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            lists = [one.value for one in node.keywords if one.arg in ("argvalues", "params")]
            if name in ("parametrize", "fixture") and any(
                map(is_sized_by_it, lists + node.args[1:2])
            ):
                return True
    return False


def _imported_from(tree: ast.Module, modules: set[str]) -> set[str]:
    theirs: set[str] = set()
    own = set(vars(builtins))
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                is_theirs = (getattr(node, "module", alias.name) or "").partition(".")[0] in modules
                (theirs if is_theirs else own).add(alias.asname or alias.name.partition(".")[0])
        elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            own.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
    return theirs | (_names(tree) - own if "*" in theirs else set())
