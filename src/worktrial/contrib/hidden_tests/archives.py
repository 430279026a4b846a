"""Packs what the `tests` check takes into its sandboxes: the relay, and a pytest that runs there.

Each is a zip archive, which Python imports from as it is.
"""

import asyncio
import functools
import io
import marshal
import zipfile
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, find_spec
from pathlib import Path

from worktrial.plugins import Fault, Platform
from worktrial.plugins.host import installed_once, remove_tree
from worktrial.plugins.sandboxes import conda_forge

# All are pure Python. The last two are for Python 3.10.
_MODULES = {
    "pytest": ("pytest", "_pytest", "py"),
    **{
        name: (name,)
        for name in (
            *("pluggy", "iniconfig", "packaging", "pygments"),
            *("exceptiongroup", "typing_extensions"),
        )
    },
}
_OLD_PYTEST = "pytest >=8.1,<9"
# Bytecode that is not checked against its source (PEP 552). Another Python passes over it.
_BYTECODE_HEADER = MAGIC_NUMBER + b"\1" + bytes(11)

_Member = tuple[str, bytes]


@functools.cache
def relay_archive() -> bytes:
    sources = Path(__file__).with_name("inside").glob("*.py")
    members = [(f"_relay/{path.name}", path.read_bytes()) for path in sources]
    return _archive([("__main__.py", b"from _relay.main import main\nmain()\n"), *members])


async def pytest_archive(python_version: str, platform: Platform) -> bytes:
    """worktrial's own pytest, or for a Python that is too old for that, one from conda-forge."""
    if await asyncio.to_thread(_own_runs_on, python_version):
        return await asyncio.to_thread(_own_pytest)
    if (subdir := conda_forge.SUBDIRS.get((platform.system, platform.processor))) is None:
        message = f"pytest needs a newer Python than the sandbox's {python_version}."
        raise Fault("sandbox", message, lasting=True)

    async def fill(folder: Path) -> None:
        await conda_forge.unpack(
            [_OLD_PYTEST, f"python {python_version}.*"], subdir, folder / "all"
        )
        await asyncio.to_thread(_pack_unpacked, folder)

    folder = await installed_once(Path("runtimes", f"pytest-{python_version}-{subdir}"), fill)
    return (folder / "pytest.zip").read_bytes()


@functools.cache
def _own_runs_on(python_version: str) -> bool:
    from packaging.specifiers import SpecifierSet

    needs = (n for name in _MODULES for n in metadata.metadata(name).get_all("Requires-Python", []))
    return all(f"{python_version}.99" in SpecifierSet(need) for need in needs)


@functools.cache
def _own_pytest() -> bytes:
    def members() -> Iterator[_Member]:
        for name in (name for names in _MODULES.values() for name in names):
            spec = find_spec(name)
            assert spec and spec.origin
            path = Path(spec.origin)
            yield from (
                _members(path.parent, name) if path.stem == "__init__" else _module(path, path.name)
            )

    return _archive(members())


def _pack_unpacked(folder: Path) -> None:
    members = (
        (path.relative_to(top).as_posix(), path.read_bytes())
        for top in folder.glob("all/*/site-packages")
        if top.parent.name not in ("pip", "setuptools", "wheel")
        for path in top.rglob("*.py")
    )
    (folder / "pytest.zip").write_bytes(_archive(members))
    remove_tree(folder / "all")


def _members(package: Path, name: str) -> Iterator[_Member]:
    for path in package.rglob("*.py"):
        yield from _module(path, f"{name}/{path.relative_to(package).as_posix()}")


def _module(path: Path, name: str) -> Iterator[_Member]:
    yield name, path.read_bytes()
    if not name.startswith("pygments/lexers/"):  # There are hundreds, and two are used.
        code = SourceFileLoader(name, str(path)).get_code(name)
        yield name + "c", _BYTECODE_HEADER + marshal.dumps(code)


def _archive(members: Iterable[_Member]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:  # A Python may lack zlib.
        for name, content in members:
            archive.writestr(name, content)
    return packed.getvalue()
