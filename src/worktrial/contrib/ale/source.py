"""What can be told of a task from its source, without running it."""

import ast
import contextlib
import re
import threading
from collections.abc import Iterable
from pathlib import Path

_JUDGE_IMPORT = re.compile(rb"^\s*(from|import)\s.*\b(openai|genai|utils\.evaluation)\b", re.M)
_MODEL_NAME = re.compile(rb"""["'](gpt-\d[\w.-]*)["']""")
_PARSING = threading.Lock()  # In Python 3.11, two threads that parse at once can raise SystemError.


def imports_a_judge(files: Iterable[Path]) -> bool:
    return any(_JUDGE_IMPORT.search(file.read_bytes()) for file in files)


def models_named(files: Iterable[Path]) -> list[str]:
    return sorted({name.decode() for f in files for name in _MODEL_NAME.findall(f.read_bytes())})


def setup_source(main: Path) -> list[str]:
    """The statements that `load` and `start` rest on, so that mending `evaluate` reruns nobody."""
    try:
        statements = _statements(main)
    except SyntaxError:  # It is written for a later Python than ours.
        return [main.read_bytes().decode(errors="replace")]
    lines = main.read_bytes().decode(errors="replace").replace("\r\n", "\n").split("\n")
    used = _used_by({"load", "start"}, statements)
    return ["\n".join(lines[statement.lineno - 1 : statement.end_lineno]) for statement in used]


def grader_text(files: Iterable[Path]) -> str:
    """The strings in the functions that `evaluate` rests on: its commands, among others."""
    functions: list[ast.stmt] = []
    for file in files:
        with contextlib.suppress(SyntaxError):
            body = _statements(file)
            functions += [s for s in body if isinstance(s, ast.FunctionDef | ast.AsyncFunctionDef)]
    nodes = [node for used in _used_by({"evaluate"}, functions) for node in ast.walk(used)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return "\n".join(value for value in constants if isinstance(value, str))


def _statements(file: Path) -> list[ast.stmt]:
    with _PARSING:
        return ast.parse(file.read_bytes()).body


def _used_by(names: set[str], statements: list[ast.stmt]) -> list[ast.stmt]:
    used = set[int]()
    while fresh := {i for i, s in enumerate(statements) if _binds(s) & names} - used:
        used |= fresh
        nodes = (node for index in fresh for node in ast.walk(statements[index]))
        names = names | {node.id for node in nodes if isinstance(node, ast.Name)}
    return [statements[index] for index in sorted(used)]


def _binds(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
