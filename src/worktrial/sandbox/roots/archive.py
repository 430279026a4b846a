"""Unpacks an untrusted root file system, with its links read as they would be from inside it."""

import errno
import gzip
import lzma
import os
import shutil
import tarfile
import zlib
from pathlib import Path

from worktrial.core.places import remove_tree
from worktrial.core.text import shorten
from worktrial.sandbox.roots.host import give_to_sandbox_user

_MAX_LINKS = 40
_HOSTS_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS)
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError)


class BadImage(Exception):
    """The message says why it cannot be built."""


def within(root: Path, path: str) -> Path:
    """Where `path` leads if `root` is /. The result holds no link, and need not exist."""
    found: list[str] = []
    ahead, links = path.split("/")[::-1], 0
    while ahead:
        if (part := ahead.pop()) == "..":
            del found[-1:]
        elif part in ("", "."):
            continue
        elif os.path.islink(candidate := os.path.join(root, *found, part)):
            if (links := links + 1) > _MAX_LINKS:
                raise BadImage(f"{shorten(repr(path), 200)} leads through a loop of links")
            if (target := os.readlink(candidate)).startswith("/"):
                found.clear()
            ahead += target.split("/")[::-1]
        else:
            found.append(part)
    return root.joinpath(*found)


def unpack(archive: Path, root: Path) -> None:
    """Everything comes to belong to the sandbox's user. Devices, pipes and setuid bits are lost."""
    make_folders(root)
    try:
        with tarfile.open(archive) as members:
            for member in members:
                try:
                    _unpack_one(members, member, root)
                except OSError as error:
                    if error.errno in _HOSTS_TROUBLE:
                        raise
                    raise BadImage(f"its member {_named(member)} cannot be made") from None
    except (*_DAMAGE, ValueError, RecursionError):
        raise BadImage("it is no tar archive, or is damaged") from None


def _named(member: tarfile.TarInfo) -> str:
    return shorten(repr(member.name), 200)


def _place(root: Path, name: str) -> Path:
    """As `within`, but a link at the very end is the thing meant."""
    parent, _, last = name.rstrip("/").rpartition("/")
    return within(root, parent) / last


def _unpack_one(members: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> None:
    if ".." in member.name.split("/") or (member.islnk() and ".." in member.linkname.split("/")):
        raise BadImage(f"its member {_named(member)} points outside it")
    if member.isdir():
        make_folders(folder := within(root, member.name))
        folder.chmod(member.mode & 0o1777 | 0o700)
        return
    if not (member.isreg() or member.issym() or member.islnk()):
        return
    if not member.name.rstrip("/").rpartition("/")[2].strip("."):
        raise BadImage(f"its member {_named(member)} should be a folder")
    make_folders((path := _place(root, member.name)).parent)
    remove(path)
    if member.issym():
        path.symlink_to(member.linkname)
    elif member.islnk():
        os.link(_place(root, member.linkname), path, follow_symlinks=False)
    else:
        content = members.extractfile(member)
        assert content is not None
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(member.mode & 0o777 | 0o400)
        # Python and others go by these times to tell whether what they compiled is still good.
        os.utime(path, (0, min(max(member.mtime, 0), 2**32)))
    give_to_sandbox_user(path)


def make_folders(folder: Path) -> None:
    if not folder.is_dir():
        make_folders(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)
        give_to_sandbox_user(folder)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        remove_tree(path)
