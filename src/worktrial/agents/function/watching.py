"""Notes, inside a worker, which of the project's files and which packages a function uses."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from functools import cache
from importlib import machinery
from types import CodeType
from typing import Any

Use = tuple[str, str, str | None]  # A kind, a path or a package's name, and a module's digest.
_WRITES = os.O_WRONLY | os.O_RDWR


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
        self._seen: set[object] = set()
        self._modules = set(sys.modules)

    def start(self) -> None:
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
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(arguments[0], bool(arguments[2] & _WRITES))
        elif event == "os.rename":
            self._note(arguments[1], True)

    def _note(self, given: Any, writes: bool) -> None:
        if isinstance(given, int):
            return
        try:
            path = os.path.abspath(os.fsdecode(given))
        except OSError:  # The working folder is gone.
            return
        is_ours = "/worktrial-scratch-" in path or "/__pycache__/" in path
        if path.startswith(self._project) and not is_ours and not is_library(path):
            key = path, writes or _stamp(path)
            if key not in self._seen:
                self._seen.add(key)
                self._tell(("written" if writes else "read", path, None))

    def tell_packages(self) -> None:
        if len(sys.modules) != len(self._modules):
            now = set(sys.modules)
            tops = {name for name in now - self._modules if "." not in name}
            self._modules = now
            for top in tops - sys.stdlib_module_names:
                file = getattr(sys.modules.get(top), "__file__", None)
                if not isinstance(file, str) or is_library(file):
                    self._tell(("package", top, None))


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size
