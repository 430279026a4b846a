"""Notes, inside a worker, which of the project's files, and what else, a function uses."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from functools import cache
from importlib import machinery
from types import CodeType
from typing import Any, Literal

Kind = Literal["module", "read", "written", "package", "variable", "set"]
Use = tuple[Kind, str, str | None]  # With a name, and a module's digest or the value that was set.
IMPORTING = "WORKTRIAL_IMPORTING"  # A variable that is set until the function is loaded.
_WRITES = os.O_WRONLY | os.O_RDWR
_LOOK_UPS = ("get", "getenv", "__contains__")  # Python's own ways to one variable.


@cache
def _libraries() -> tuple[str, ...]:
    own = (sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
    folders = (*own, *site.getsitepackages(), site.getusersitepackages())
    return tuple(os.path.join(form(f), "") for f in folders for form in (str, os.path.realpath))


def is_library(path: str) -> bool:
    return os.path.join(path, "").startswith(_libraries()) or "/site-packages/" in path


def digest_of_source(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


class Watcher:
    def __init__(self, project: Sequence[str], tell: Callable[[Use], None]) -> None:
        """`project` are the folders whose files count. It tells at once, as it may be killed."""
        self._tell = tell
        self._project = tuple(os.path.join(folder, "") for folder in project)
        self._installed = tuple(filter(is_library, self._project))  # The function's own package.
        self._seen: set[object] = set()
        self._modules = set(sys.modules)

    def start(self) -> None:
        self._watch_modules()
        self._watch_variables()
        sys.addaudithook(self._hear)

    def _watch_modules(self) -> None:
        tell = self._tell

        class Loader(machinery.SourceFileLoader):
            def get_code(self, fullname: str) -> CodeType:
                # Never from cached bytecode, which misses an edit made within one second.
                content = self.get_data(self.path)
                tell(("module", self.path, digest_of_source(content)))
                return compile(content, self.path, "exec", dont_inherit=True)

        find = machinery.FileFinder.path_hook(
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (Loader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

        def find_own(folder: str) -> Any:
            if is_library(os.path.abspath(folder)):
                raise ImportError
            return find(folder)

        sys.path_hooks.insert(0, find_own)
        sys.path_importer_cache.clear()

    def _watch_variables(self) -> None:
        """Those that its own code asks for, and any key that a library misses."""
        kind: Any = type(os.environ)
        look_up = kind.__getitem__

        def watched(variables: Any, name: Any) -> Any:
            caller = sys._getframe(1)
            while caller.f_code.co_name in _LOOK_UPS and caller.f_back and _is_pythons(caller):
                caller = caller.f_back
            if isinstance(name, str) and not _is_pythons(caller):
                is_own = not is_library(caller.f_code.co_filename)
                if is_own or name.upper().endswith("_API_KEY"):
                    self._tell_once(name, ("variable", name, None))
            return look_up(variables, name)

        kind.__getitem__ = watched

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(arguments[0], writes=bool(arguments[2] & _WRITES))
        elif event in ("os.rename", "os.remove", "os.mkdir"):
            self._note(arguments[event == "os.rename"], writes=True)
        elif event in ("os.listdir", "os.scandir"):
            # Python's search for modules lists folders too.
            if "importlib" not in sys._getframe(1).f_code.co_filename:
                self._note(arguments[0] or ".", writes=False)
        elif event == "subprocess.Popen" and not isinstance(arguments[1], str | bytes):
            for word in arguments[1]:
                if os.fsdecode(word).endswith((".py", ".sh", ".js")) and os.path.isfile(word):
                    self._note(word, writes=False)
        elif event == "os.putenv":
            self._tell(("set", *map(os.fsdecode, arguments)))  # type: ignore[arg-type]

    def _note(self, given: Any, *, writes: bool) -> None:
        if isinstance(given, int):
            return
        try:
            path = os.path.abspath(os.fsdecode(given))
        except OSError:  # The working folder is gone.
            return
        if not path.startswith(self._project) or (path in sys.path and not writes):
            return
        is_passing = "/worktrial-scratch-" in path or "/__pycache__" in path
        if not is_passing and (path.startswith(self._installed) or not is_library(path)):
            use: Use = "written" if writes else "read", path, None
            self._tell_once((path, writes or _stamp(path)), use)

    def _tell_once(self, key: object, use: Use) -> None:
        if key not in self._seen:
            self._seen.add(key)
            self._tell(use)

    def tell_packages(self) -> None:
        if len(sys.modules) != len(self._modules):
            now = set(sys.modules)
            tops = {name for name in now - self._modules if "." not in name}
            self._modules = now
            for top in tops - sys.stdlib_module_names:
                file = getattr(sys.modules.get(top), "__file__", None)
                if not isinstance(file, str) or is_library(file):
                    self._tell(("package", top, None))


def _is_pythons(frame: Any) -> bool:
    return frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc")


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size
