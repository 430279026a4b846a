"""Python modules that do no work, with which to try a task's hidden tests."""

import ast
import contextlib
import re
from collections.abc import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_EVERY_NAME = """\
__all__ = {names!r}
def __getattr__(name):
    return lambda *args, **kwargs: {constant}
"""


def stubs(tests: bytes, right: bytes | None) -> Iterator[tuple[str, bytes]]:
    """Each with what its functions return. They have the names that the `right` module has."""
    tree = _parsed(tests)
    used = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)})
    # What a test asserts of each item holds if there is none.
    loops = any(isinstance(node, ast.For | ast.comprehension) for node in ast.walk(tree))
    for constant in dict.fromkeys(["None", "True", *_first_expected(tree), *["[]"] * loops]):
        if right is None:
            yield constant, _EVERY_NAME.format(names=used, constant=constant).encode()
        elif source := _hollowed(_parsed(right), constant):
            yield constant, source.encode()


def _parsed(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # The sandbox's Python may be newer than this one.
        return ast.Module([], [])


def _first_expected(tests: ast.Module) -> list[str]:
    """A constant that passes every test is the one that the first expects. 0, if that is hidden."""
    given = _first_parameters(tests)
    for node in ast.walk(tests):
        sides: list[ast.expr] = []
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.Is):
            sides = [*node.comparators, node.left]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "").endswith("Equal"):
            sides = node.args[1::-1]
        for side in sides:
            is_approx = isinstance(side, ast.Call) and ast.unparse(side.func).endswith("approx")
            value = side.args[0] if isinstance(side, ast.Call) and is_approx and side.args else side
            value = given.get(value.id, value) if isinstance(value, ast.Name) else value
            with contextlib.suppress(ValueError, TypeError):
                return [repr(ast.literal_eval(value))]
    return ["0"]


def _first_parameters(tests: ast.Module) -> dict[str, ast.expr]:
    """What each name of a `parametrize` holds in its first case."""
    found: dict[str, ast.expr] = {}
    for node in ast.walk(tests):
        match node:
            case ast.Call(
                func=ast.Attribute(attr="parametrize"),
                args=[names, ast.List(elts=[ast.Tuple(elts=case), *_]), *_],
            ):
                found = (
                    dict(zip(re.findall(r"\w+", ast.unparse(names)), case, strict=False)) | found
                )
    return found


def _hollowed(module: ast.Module, constant: str) -> str | None:
    """None if it has no function, and so is all constants by right."""
    functions = [
        node
        for node in ast.walk(module)
        if isinstance(node, _FUNCTIONS) and not node.name.startswith("__")
    ]
    for function in functions:
        function.body = ast.parse(f"return {constant}").body
    return ast.unparse(module) if functions else None
