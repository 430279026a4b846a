"""Moves files into and out of the sandbox."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import Any, BinaryIO, Iterator

from worktrial.guest import wire
from worktrial.guest.channel import Stream


class _Refused(Exception):
    pass


def make_folder(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    os.makedirs(request["path"], exist_ok=True)
    return {}


def read(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    with _open_regular(request["path"]) as file:
        file.seek(request["offset"])
        _send(file, request["most_bytes"], stream)
    return {}


def write(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    with _open_regular(request["path"], writing=True) as file:
        file.writelines(stream)
    return {}


def upload(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    """Each note names a folder or a file, and a file's data follows its note."""
    os.makedirs(request["path"], exist_ok=True)
    messages = iter(stream)
    for note in messages:
        path = os.path.join(request["path"], note["path"])
        if note["kind"] == "folder":
            os.makedirs(path, exist_ok=True)
            continue
        with open(path, "wb") as file:
            while file.tell() < note["size"]:
                file.write(next(messages))
        os.chmod(path, 0o755 if note["executable"] else 0o644)
    return {}


def download(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    """Lists first and sends second, so that a folder past a limit is refused unread."""
    root = request["path"]
    _unlock_folders_above(root)
    if os.path.islink(root) or not os.path.isdir(root):
        stream.send({"path": ".", "kind": "link" if os.path.islink(root) else "absent"})
        return {}
    entries = []
    try:
        for entry in _walk(os.path.realpath(root), "", request["exclude"]):
            entries.append(entry)
            if len(entries) > wire.MOST_FILES:
                raise _Refused("count")
    except _Refused as refusal:
        return {"refused": str(refusal)}
    size = sum(note.get("size", 0) for note, _ in entries)
    if size > request["most_bytes"]:
        return {"refused": "size", "size": size}
    for note, source in entries:
        stream.send(note)
        if note["kind"] == "file":
            with _open_regular(source) as file:
                _send(file, note["size"], stream)
    return {}


def _walk(root: str, prefix: str, exclude: list[str]) -> Iterator[tuple[dict[str, Any], str]]:
    with os.scandir(os.path.join(root, prefix)) as listing:
        for item in listing:
            path = prefix + item.name
            if path in exclude:
                continue
            if len(os.fsencode(path)) > wire.MOST_PATH or path.count("/") >= wire.MOST_DEPTH:
                raise _Refused("depth")
            source = _file_behind(item.path, root) if item.is_symlink() else item.path
            status = os.lstat(source)
            if stat.S_ISDIR(status.st_mode):
                os.chmod(source, status.st_mode | 0o500)
                yield {"path": path, "kind": "folder"}, source
                yield from _walk(root, path + "/", exclude)
            elif stat.S_ISREG(status.st_mode):
                os.chmod(source, status.st_mode | 0o400)
                facts = {"size": status.st_size, "executable": bool(status.st_mode & 0o100)}
                yield {"path": path, "kind": "file", **facts}, source
            else:
                yield {"path": path, "kind": "link" if item.is_symlink() else "special"}, source


def _file_behind(link: str, root: str) -> str:
    """A link to another file of the same submission counts as a copy of it. No other does."""
    if not os.path.isfile(link):
        return link
    target = os.path.realpath(link)
    return target if target.startswith(root + "/") else link


def _unlock_folders_above(path: str) -> None:
    """An agent must not be able to turn its failure into a fault with chmod."""
    if path != os.path.dirname(path):
        _unlock_folders_above(os.path.dirname(path))
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o500 != 0o500:
            os.chmod(path, status.st_mode | 0o500)


def _open_regular(path: str, writing: bool = False) -> BinaryIO:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if writing else os.O_RDONLY
    # Opening a FIFO would otherwise wait for ever.
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"not a regular file: {path!r}")
    return os.fdopen(descriptor, "wb") if writing else os.fdopen(descriptor, "rb")


def _send(file: BinaryIO, most: int, stream: Stream) -> None:
    while most > 0:
        data = file.read(min(most, wire.CHUNK))
        if not data:
            return
        stream.send(data)
        most -= len(data)
