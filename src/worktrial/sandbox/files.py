"""Copies files into and out of a sandbox, trusting nothing that comes out."""

import errno
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from worktrial.core.errors import Fault
from worktrial.core.sandbox import MAX_FILES, SubmissionRefused
from worktrial.core.text import printable, shown
from worktrial.core.tree import Entry, Tree
from worktrial.core.units import format_size
from worktrial.guest import wire
from worktrial.sandbox.channel import Channel, Note, Stream, broken

_WHY_LEFT_OUT = {
    "link": "is a link, and links are not followed",
    "special": "is a pipe, socket or device, not a file",
    "absent": "is not a folder any more",
    "name": "has a name that cannot be stored",
}
_MAX_LEFT_OUT_NAMED = 100


class GuestFiles:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def make_folder(self, path: str) -> None:
        await self._channel.ask({"op": "make_folder", "path": path})

    async def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        content = bytearray()
        request = {"op": "read", "path": path, "max_bytes": max_bytes, "offset": offset}
        with self._channel.open(request) as stream:
            async for data in stream.data():
                content += data
                if len(content) > max_bytes:
                    broken("more of a file than was asked for")
            await stream.result()
        return bytes(content)

    async def write(self, path: str, data: bytes) -> None:
        with self._channel.open({"op": "write", "path": path}) as stream:
            await stream.send(data)
            stream.end()
            await stream.result()

    async def upload(self, tree: Tree, destination: str) -> None:
        with self._channel.open({"op": "upload", "path": destination}) as stream:
            for entry in tree.entries:
                if not await _send_entry(entry, stream):
                    break
            stream.end()
            await stream.result()

    async def download(
        self,
        source: str,
        destination: Path,
        max_bytes: int,
        exclude: Sequence[str] = (),
        max_files: int = MAX_FILES,
    ) -> dict[str, str]:
        destination.mkdir(exist_ok=True)
        request = {"op": "download", "path": source, "max_bytes": max_bytes, "exclude": exclude}
        with (
            self._channel.open(request | {"max_files": max_files}) as stream,
            Receiver(destination, max_bytes, max_files) as receiver,
        ):
            async for message in stream:
                if isinstance(message, bytes):
                    receiver.add_data(message)
                else:
                    receiver.add_entry(message)
            result = await stream.result()
        if "refused" in result:
            raise SubmissionRefused(explain_refusal(result, max_bytes, max_files))
        return receiver.left_out


async def _send_entry(entry: Entry, stream: Stream) -> bool:
    if entry.is_folder:
        return await stream.send({"path": entry.path, "kind": "folder"})
    # A trial's identity holds the digest of these files as they were when it was planned.
    changed = Fault(
        "task", f"{shown(entry.source)} changed during the run. Run again.", lasting=True
    )
    try:
        status = entry.source.stat()
        if (status.st_size, status.st_mtime_ns) != (entry.size, entry.modified_ns):
            raise changed
        note = {"path": entry.path, "size": entry.size, "executable": entry.executable}
        wanted = await stream.send(note | {"kind": "file"})
        with entry.source.open("rb") as file:
            while wanted and file.tell() < entry.size:
                if not (data := file.read(min(wire.CHUNK, entry.size - file.tell()))):
                    raise changed
                wanted = await stream.send(data)
    except OSError:
        raise changed from None
    return wanted


def explain_refusal(result: Note, max_bytes: int, max_files: int = MAX_FILES) -> str:
    size = result.get("size")
    if isinstance(size, int) and 0 < size < 2**100:
        return f"it is {format_size(size)}, and the limit is {format_size(max_bytes)}"
    if result["refused"] == "count":
        return f"it holds more than {max_files:,} files and folders"
    return f"it has a path longer than {wire.MAX_PATH} bytes or {wire.MAX_DEPTH} folders"


class Receiver(ExitStack):
    """Writes only new plain files and folders, so no path can lead outside the destination."""

    def __init__(self, destination: Path, max_bytes: int, max_files: int = MAX_FILES) -> None:
        super().__init__()
        self._destination = destination
        self._room = max_bytes
        self._entries_left = max_files
        self._file: BinaryIO | None = None
        self.left_out: dict[str, str] = {}

    def add_data(self, data: bytes) -> None:
        self._room -= len(data)
        if self._room < 0:
            broken("more data than the limit")
        if self._file is not None:
            self._file.write(data)

    def add_entry(self, note: Note) -> None:
        self.close()
        self._file = None
        self._entries_left -= 1
        path, kind = note.get("path"), str(note.get("kind"))
        if self._entries_left < 0 or not isinstance(path, str):
            broken("too many files, or one with no name")
        if len(path) > wire.MAX_PATH or path.count("/") >= wire.MAX_DEPTH:
            broken("a path that is too long")
        if kind in _WHY_LEFT_OUT:
            self._leave_out(path, kind)
        elif kind not in ("file", "folder") or {"", ".", ".."} & set(path.split("/")):
            broken("a path that leads outside the folder")
        elif printable(path) != path:
            self._leave_out(path, "name")
        else:
            self._create(path, kind, bool(note.get("executable")))

    def _create(self, path: str, kind: str, executable: bool) -> None:
        target = self._destination / path
        try:
            if kind == "folder":
                target.mkdir()
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                descriptor = os.open(target, flags, 0o755 if executable else 0o644)
                self._file = self.enter_context(os.fdopen(descriptor, "wb"))
        except OSError as error:
            # Names that only this host's file system objects to, such as two in different case.
            names = (errno.EEXIST, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL)
            if error.errno not in names:
                raise
            self._leave_out(path, "name")

    def _leave_out(self, path: str, why: str) -> None:
        if len(self.left_out) < _MAX_LEFT_OUT_NAMED:
            self.left_out[printable(path)] = _WHY_LEFT_OUT[why]
