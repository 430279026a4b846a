"""Whatever a spec names by a path of the runner's host, sent to a node and kept there by digest."""

import asyncio
import contextlib
import dataclasses
import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from worktrial.contrib.ray.peer import Peer
from worktrial.plugins import Fault, Tree, digest_of
from worktrial.plugins.host import (
    cache_folder,
    cancel_and_wait,
    make_open_folder,
    put_in_place,
    scratch_folder,
    sha256_of,
)
from worktrial.plugins.text import MB, shown

_BATCH = 2 * MB
_BATCHES_AT_ONCE = 4
_PER_PIECE = 2048  # So that a batch of empty files has an end too.


class Item(NamedTuple):
    path: str
    kind: Literal["folder", "file", "program", "link"]
    content: str = ""  # A file's digest, or where a link leads.
    modified_ns: int = 0  # Python's bytecode is good only while its source keeps this.


Batch = list[tuple[Item, int, bytes]]  # Each piece with its offset.


@dataclass(frozen=True)
class UploadId:
    """Stands in a spec for a path or a tree, on its way to a node."""

    digest: str
    file: str = ""  # Its name, if it is a single file.
    is_tree: bool = False


@dataclass(frozen=True)
class Upload:
    id: UploadId
    origin: Path
    size: int
    items: list[tuple[Item, Path]]


def swap(value: Any, kinds: tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """A copy of a spec, with everything of these kinds changed, however deep it lies."""
    if isinstance(value, kinds):
        return change(value)
    if isinstance(value, Mapping):
        return {key: swap(inner, kinds, change) for key, inner in value.items()}
    if type(value) in (tuple, list):
        return type(value)(swap(inner, kinds, change) for inner in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return dataclasses.replace(value, **swap(fields, kinds, change))
    return value


def pack(source: Path | Tree) -> Upload:
    """Reads all of it, for its digest. A folder keeps its links, as a mount would."""
    origin = source.root if isinstance(source, Tree) else source
    with _reading(origin):
        file = source.name if isinstance(source, Path) and not source.is_dir() else ""
        if isinstance(source, Tree):
            paths = [(entry.path, entry.source) for entry in source.entries]
        elif file:
            paths = [(file, source.resolve())]
        else:
            paths = [(path.relative_to(source).as_posix(), path) for path in _walk(source)]
        items = [(item, path) for name, path in paths if (item := _describe(name, path))]
        size = sum(path.lstat().st_size for item, path in items if item.kind != "folder")
    digest = digest_of([item[:3] for item, _ in items])
    return Upload(UploadId(digest, file, isinstance(source, Tree)), origin, size, items)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)


def _describe(name: str, path: Path) -> Item | None:
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return Item(name, "link", os.readlink(path))
    if stat.S_ISDIR(status.st_mode):
        return Item(name, "folder")
    if not stat.S_ISREG(status.st_mode):
        return None
    kind: Literal["file", "program"] = "program" if status.st_mode & stat.S_IXUSR else "file"
    return Item(name, kind, sha256_of(path), status.st_mtime_ns)


@contextlib.contextmanager
def _reading(origin: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = shown(Path(error.filename or origin))
        raise Fault("sandbox", f"cannot read {where}: {error.strerror}", lasting=True) from None


async def send(upload: Upload, node: Peer, announce: Callable[[], None]) -> None:
    """Unless the node has it already."""
    digest = upload.id.digest
    async with node.enter("receive", digest) as wanted:
        if not wanted:
            return
        announce()
        batches = _batches(upload)
        sending: list[asyncio.Task[None]] = []
        try:
            while batch := await asyncio.to_thread(next, batches, None):
                sending.append(asyncio.create_task(node.call("store", digest, batch)))
                if len(sending) == _BATCHES_AT_ONCE:
                    await sending.pop(0)
            await asyncio.gather(*sending)
        finally:
            await cancel_and_wait(*sending)
        await node.call("commit", digest)


def _batches(upload: Upload) -> Iterator[Batch]:
    batch: Batch = []
    size = 0
    with _reading(upload.origin):
        for item, path in upload.items:
            for offset, data in _pieces(item, path):
                batch.append((item, offset, data))
                if (size := size + len(data) + _PER_PIECE) >= _BATCH:
                    yield batch
                    batch, size = [], 0
    yield batch


def _pieces(item: Item, path: Path) -> Iterator[tuple[int, bytes]]:
    yield 0, b""
    if item.kind in ("folder", "link"):
        return
    digest, offset = hashlib.sha256(), 0
    with path.open("rb") as file:
        while data := file.read(_BATCH):
            digest.update(data)
            yield offset, data
            offset += len(data)
    if digest.hexdigest() != item.content:
        raise Fault("sandbox", f"{shown(path)} changed during the run", lasting=True)


class NodeCache:
    """A node's uploads. Each is either whole or absent, whatever crashes."""

    def __init__(self) -> None:
        self._folder = cache_folder() / "shipped"
        self._arriving: dict[str, Path] = {}
        self._trees: dict[str, Tree] = {}

    def fetch(self, upload_id: UploadId) -> Path | Tree:
        folder = self._folder / upload_id.digest
        if not upload_id.is_tree:
            return folder / upload_id.file
        if upload_id.digest not in self._trees:
            self._trees[upload_id.digest] = Tree.scan(folder, lambda _: False)
        return self._trees[upload_id.digest]

    @contextlib.contextmanager
    def receive(self, digest: str) -> Iterator[bool]:
        """Yields whether it is wanted."""
        if (self._folder / digest).is_dir():
            yield False
            return
        # Root's sandboxes run as another user, who must pass through. Nobody else may list it.
        for folder, mode in ((cache_folder(), 0o755), (self._folder, 0o711)):
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(mode)
        with scratch_folder(cache_folder()) as scratch:
            self._arriving[digest] = scratch / digest
            make_open_folder(scratch / digest)
            try:
                yield True
            finally:
                del self._arriving[digest]

    def store(self, digest: str, batch: Batch) -> None:
        """Batches must be stored in their order."""
        for item, offset, data in batch:
            path = self._arriving[digest] / item.path
            if item.kind == "folder":
                make_open_folder(path)
                continue
            make_open_folder(path.parent)
            if item.kind == "link":
                path.symlink_to(item.content)
                continue
            with path.open("r+b" if offset else "wb") as file:
                file.seek(offset)
                file.write(data)
            path.chmod(0o755 if item.kind == "program" else 0o644)
            os.utime(path, ns=(item.modified_ns, item.modified_ns))

    def commit(self, digest: str) -> None:
        put_in_place(self._arriving[digest], self._folder / digest)
