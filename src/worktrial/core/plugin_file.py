"""A check or a harness that is one Python file of the user's, with no packaging.

Only an experiment or a flag can name one. A task cannot, since it may be a stranger's.
"""

import contextlib
import hashlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from worktrial.core.errors import InputError, SettingError
from worktrial.core.text import shorten, shown

# What a class of each kind must have. It is known by the first.
_MEMBERS = {"check": ("judge", "settings_model"), "harness": ("launch", "traits", "install")}
_ASYNC = ("judge", "launch", "install")
_MODULE = "worktrial_plugin_"  # How the name of such a file's module starts.


@dataclass(frozen=True)
class PluginFile:
    path: Path
    digest: str  # Of its source, so that a change makes new grades or new trials.
    classes: dict[str, type]  # By kind. Each goes by the file's name, without .py.

    @classmethod
    def run(cls, path: Path) -> "PluginFile":
        if path.suffix != ".py" or not path.is_file():
            raise InputError(f"{shown(path)}: there is no such Python file. Give a plugin's .py.")
        source = path.read_bytes()
        digest = hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()
        module = _module_of(path, source, _MODULE + digest[:12])
        own = [
            value
            for name, value in vars(module).items()
            if isinstance(value, type) and value.__module__ == module.__name__ and name[0] != "_"
        ]
        classes: dict[str, type] = {}
        for kind, (method, *_) in _MEMBERS.items():
            found = [each for each in own if hasattr(each, method)]
            if len(found) > 1:
                names = " and ".join(each.__name__ for each in found)
                raise InputError(f"{shown(path)}: {names} are each a {kind}. Give each a file.")
            for its in found:
                _check_members(its, kind, path)
                classes[kind] = its
        if not classes:
            raise InputError(
                f"{shown(path)}: holds no plugin. Define a class with the method `judge`, "
                "for a check, or `launch`, for a harness."
            )
        return cls(path, digest, classes)


def _check_members(its: type, kind: str, path: Path) -> None:
    for name in _MEMBERS[kind]:
        if not hasattr(its, name):
            raise InputError(f"{shown(path)}: the {kind} {its.__name__} lacks `{name}`. Add it.")
        if name in _ASYNC and not inspect.iscoroutinefunction(getattr(its, name)):
            raise InputError(f"{shown(path)}: write `async def {name}` in {its.__name__}.")


def place_in_plugin(error: BaseException) -> str | None:
    """The file and the line, if the error came through a plugin file."""
    places = [
        f"{shown(Path(frame.f_code.co_filename))}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_MODULE)
    ]
    return places[-1] if places else None


@contextlib.contextmanager
def blaming_plugins() -> Iterator[None]:
    """A mistake in a plugin file is the user's to mend, so it gets a message and no traceback."""
    try:
        yield
    except (InputError, SettingError):
        raise
    except Exception as error:
        if place := place_in_plugin(error):
            raise InputError(f"{place}: {_last_line(error)}") from None
        raise


def _last_line(error: BaseException) -> str:
    return shorten(traceback.format_exception_only(error)[-1].strip(), 300)


def _module_of(path: Path, source: bytes, name: str) -> ModuleType:
    """From the very bytes that were digested, and leaving no bytecode beside them."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
        place = place_in_plugin(error) or f"{shown(path)}:{getattr(error, 'lineno', None) or 1}"
        raise InputError(f"{place}: failed to load: {_last_line(error)}") from None
    return module
