"""The `app` and the `user` of a task.yaml, read from the task's files."""

import ast
import json
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from worktrial.apps.server import CALL_TIMEOUT, ServedApp, read_state
from worktrial.apps.user import MAX_MESSAGE, ORDERS
from worktrial.core.agent import ShellText
from worktrial.core.app import FixedUser, SimulatedUser, User
from worktrial.core.check import InsidePath
from worktrial.core.errors import InputError, SettingError
from worktrial.core.settings import PathText, Settings, as_list
from worktrial.core.text import shown
from worktrial.core.tree import Tree
from worktrial.core.units import MB, Duration
from worktrial.files.text import read_text

MAX_GOAL = 1 * MB
_Line = Annotated[ShellText, Field(min_length=1, max_length=MAX_MESSAGE)]


class AppSettings(Settings):
    folder: PathText = "app"
    mcp: ShellText | None = Field(None, min_length=1)
    state: InsidePath = "state.json"
    dump: ShellText | None = Field(None, min_length=1)
    timeout: Duration = CALL_TIMEOUT


class UserSettings(Settings):
    goal: PathText | None = None
    say: Annotated[list[_Line], BeforeValidator(as_list)] | None = Field(None, min_length=1)


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str) else given)


AppSetting = Annotated[AppSettings, _short_for("folder")]
UserSetting = Annotated[UserSettings, _short_for("goal")]


def identity_of(app: ServedApp | None, user: User | None) -> object:
    return [app and [app.files.digest, app.command, app.state, app.dump], user and vars(user)]


def app_files(settings: AppSettings | None, folder: Path) -> Tree:
    """A folder that several tasks share, with this task's own app/ laid over it."""
    if settings is None:
        return Tree(folder / "app")
    named, own = folder / settings.folder, folder / "app"
    if folder.resolve().is_relative_to(named.resolve()):
        raise SettingError("app", "holds the task itself. Give the app a folder of its own.")
    if not named.is_dir() and (settings.mcp is None or "folder" in settings.model_fields_set):
        raise SettingError("app", f"there is no folder {shown(named)}. It should hold tools.py.")
    files = Tree.scan(named)
    return files if named == own else files.overlaid(Tree.scan(own))


def read_app(settings: AppSettings | None, files: Tree) -> ServedApp | None:
    if settings is None:
        return None
    if settings.mcp:
        return ServedApp(files, settings.mcp, settings.state, settings.dump, None, settings.timeout)
    for key in settings.model_fields_set & {"state", "dump"}:
        raise SettingError("app", f"`{key}` is for an `mcp` server. Functions have state.json.")
    if (tools := files.find("tools.py")) is None:
        raise SettingError("app", f"there is no file {shown(files.root / 'tools.py')}.")
    _check_functions(tools.source)
    state = files.find("state.json")
    start = json.dumps(read_state(state.source) if state else {}).encode()
    return ServedApp(files, start=start, timeout=settings.timeout)


def _check_functions(path: Path) -> None:
    """It is only read here. It runs in the app's sandbox, and nowhere else."""
    try:
        body = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if getattr(error, "lineno", None) else ""  # type: ignore[union-attr]
        raise InputError(f"{shown(path)}{line}: is not Python: {error.args[0]}.") from None
    if any(
        isinstance(node, ast.Name) and node.id == "__all__" for s in body for node in ast.walk(s)
    ):
        return
    functions = [node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    public = [function for function in functions if not function.name.startswith("_")]
    if not public:
        example = "def find_order(state, order: str)"
        raise InputError(f"{shown(path)}: has no public function. Write one, as in `{example}`.")
    for function in public:
        first = next(iter(function.args.posonlyargs + function.args.args), None)
        # An argument in that place would be handed the whole state, and might show it.
        if first is None or getattr(first.annotation, "id", "") in ("str", "int", "float", "bool"):
            raise InputError(
                f"{shown(path)}, line {function.lineno}: a tool's first parameter is the state. "
                f"Write `def {function.name}(state, ...)`, or, if it is no tool, put _ before it."
            )


def tool_names(app: ServedApp | None) -> set[str] | None:
    """None where only running it can tell: a server's, or functions that are not simply defined."""
    if app is None or app.command or (tools := app.files.find("tools.py")) is None:
        return None
    names = set()
    for node in ast.parse(tools.source.read_bytes()).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif not isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef):
            for part in ast.walk(node):
                is_code = isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
                name = getattr(part, "id", "")
                if is_code or name in ("__all__", "globals", "setattr", "exec", *names):
                    return None
    return {name for name in names if not name.startswith("_")}


def read_user(settings: UserSettings | None, folder: Path, variant: Tree) -> User | None:
    if settings is None:
        return None
    if (settings.goal is None) == (settings.say is None):
        raise SettingError("user", "should be a file, such as user.md, or {say: [a line]}.")
    if settings.say:
        return FixedUser(settings.say)
    assert settings.goal is not None
    own = variant.find(Path(settings.goal).name)
    if not (path := own.source if own else folder / settings.goal).is_file():
        mend = "Write in it what the user wants and knows, or give fixed lines with {say: [...]}."
        raise SettingError("user", f"there is no file {shown(path)}. {mend}")
    if not (goal := read_text(path, MAX_GOAL).strip()):
        raise InputError(f"{shown(path)}: the file is empty. Say what the user wants and knows.")
    return SimulatedUser(goal, ORDERS)
