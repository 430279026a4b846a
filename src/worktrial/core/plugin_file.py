"""A check or a harness that is one Python file of the user's, with no packaging.

Only an experiment or a flag can name one. A task cannot, since it may be a stranger's.
"""

import hashlib
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from worktrial.core.errors import InputError
from worktrial.core.text import shorten, shown

# What a class of each kind must have. It is known by the first.
_MEMBERS = {"check": ("judge", "settings_model"), "harness": ("launch", "traits", "install")}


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
        module = _module_of(path, source, f"worktrial_plugin_{digest[:12]}")
        own = [
            value
            for name, value in vars(module).items()
            if isinstance(value, type) and value.__module__ == module.__name__ and name[0] != "_"
        ]
        classes: dict[str, type] = {}
        for kind, (method, *others) in _MEMBERS.items():
            found = [each for each in own if hasattr(each, method)]
            if len(found) > 1:
                names = " and ".join(each.__name__ for each in found)
                raise InputError(f"{shown(path)}: {names} are each a {kind}. Give each a file.")
            for its in found:
                if lacked := [name for name in others if not hasattr(its, name)]:
                    raise InputError(
                        f"{shown(path)}: the {kind} {its.__name__} lacks `{lacked[0]}`. Add it."
                    )
                classes[kind] = its
        if not classes:
            raise InputError(
                f"{shown(path)}: holds no plugin. Define a class with the method `judge`, "
                "for a check, or `launch`, for a harness."
            )
        return cls(path, digest, classes)


def _module_of(path: Path, source: bytes, name: str) -> ModuleType:
    """From the very bytes that were digested, and leaving no bytecode beside them."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None) or 1
        what = shorten(traceback.format_exception_only(error)[-1].strip(), 300)
        raise InputError(f"{shown(path)}:{line}: failed to load: {what}") from None
    return module
