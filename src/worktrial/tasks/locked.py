"""References that are stored encrypted, and lie open only while a grade is made.

The file is a header line, a 16-byte salt, a 12-byte nonce, and a zip archive under AES-256-GCM,
with a key that scrypt derives from the password.
"""

import asyncio
import contextlib
import hashlib
import io
import json
import os
import secrets
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.marks import are_marks
from worktrial.core.places import scratch_folder
from worktrial.core.task import Grading, Hidden, Verdict
from worktrial.core.text import shown
from worktrial.core.tree import Tree
from worktrial.core.units import GB, format_size
from worktrial.tasks.declared import DeclaredCheck

LOCK_FILE = "reference.locked"
PASSWORD_VARIABLE = "WORKTRIAL_PASSWORD"
MAX_BYTES = 1 * GB
_MAGIC = b"worktrial-locked "
_HEADER = _MAGIC + b"1\n"
_SALT, _NONCE = 16, 12
_DIGESTS = "digests.json"


@dataclass(frozen=True)
class Lock:
    """A lock file that the password is known to open."""

    folder: Path
    digests: dict[str, str]  # Of the plain references, so that locking changes no grade's key.

    @classmethod
    def read(cls, folder: Path) -> "Lock":
        if any(place.exists() for place in reference_folders(folder)):
            raise InputError(
                f"{shown(folder)}: has both a reference/ and {LOCK_FILE}. Delete the older one."
            )
        with _archive(folder) as archive:
            return cls(folder, json.loads(archive.read(_DIGESTS)))

    def digest_of(self, variant: str | None) -> str:
        return self.digests.get(variant or "", self.digests[""])

    def open_into(self, parent: Path, variant: str | None) -> Tree:
        (place := parent / secrets.token_hex(8)).mkdir()
        extract(self.folder, place)
        return replace(_reference_of(place, variant), root=self.folder / "reference")

    @staticmethod
    @contextlib.contextmanager
    def opened(folder: Path, variant: str | None) -> Iterator[Tree]:
        with scratch_folder() as scratch:
            yield Lock(folder, {}).open_into(scratch, variant)


@dataclass(frozen=True)
class LockedCheck:
    """Stands in for a check whose reference is not at hand."""

    declared: DeclaredCheck
    hidden: Hidden
    opened: Callable[[], AbstractContextManager[Tree]]

    async def judge(self, grading: Grading) -> Verdict:
        with contextlib.ExitStack() as stack:
            reference = await asyncio.to_thread(stack.enter_context, self.opened())
            hidden = replace(self.hidden, reference=reference)
            check = await asyncio.to_thread(self.declared.build, hidden)
            verdict = await check.judge(grading)
        if not (isinstance(verdict, Verdict) and are_marks(verdict.marks)):
            return verdict  # Grading says what is wrong with it.
        # Between them, marks could spell out the whole reference in the run folder.
        return replace(verdict, marks=[mark.without_reference() for mark in verdict.marks])


def reference_folders(folder: Path) -> list[Path]:
    return [folder / "reference", *sorted(folder.glob("variants/*/reference"))]


def _reference_of(folder: Path, variant: str | None) -> Tree:
    common = Tree.scan(folder / "reference")
    if not variant:
        return common
    return common.overlaid(Tree.scan(folder / "variants" / variant / "reference"))


def encrypt(folder: Path) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    places = reference_folders(folder)
    trees = [Tree.scan(place) for place in places]
    if sum(tree.size for tree in trees) > MAX_BYTES:
        raise InputError(f"{shown(folder)}: a lock holds at most {format_size(MAX_BYTES)}.")
    variants = ["", *(place.parent.name for place in places[1:])]
    plain = io.BytesIO()
    with zipfile.ZipFile(plain, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        digests = {variant: _reference_of(folder, variant).digest for variant in variants}
        archive.writestr(_DIGESTS, json.dumps(digests))
        for tree in trees:
            for entry in tree.entries:
                archive.write(entry.source, (tree.root / entry.path).relative_to(folder))
    salt, nonce = _own_salt(), secrets.token_bytes(_NONCE)
    cipher = AESGCM(_key(_password(folder), salt))
    return _HEADER + salt + nonce + cipher.encrypt(nonce, plain.getvalue(), _HEADER)


def extract(folder: Path, destination: Path) -> None:
    with _archive(folder) as archive:
        for member in archive.infolist():
            parts = member.filename.split("/")
            # A lock may be a stranger's. It must not write over the task's other files.
            if parts[0] == "reference" or parts[:3:2] == ["variants", "reference"]:
                path = Path(archive.extract(member, destination))
                if member.external_attr >> 16 & 0o100:
                    path.chmod(0o755)


def _archive(folder: Path) -> zipfile.ZipFile:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    path = folder / LOCK_FILE
    data = path.read_bytes()
    if data.startswith(_MAGIC) and data[len(_MAGIC) : len(_HEADER) - 1] > b"1":
        raise InputError(f"{shown(path)}: locked by a newer worktrial. Upgrade worktrial.")
    if not data.startswith(_HEADER) or len(data) < len(_HEADER) + _SALT + _NONCE:
        raise InputError(f"{shown(path)}: damaged, or not made by `task lock`. Restore it.")
    body = memoryview(data)[len(_HEADER) :]
    cipher = AESGCM(_key(_password(folder), bytes(body[:_SALT])))
    try:
        plain = cipher.decrypt(body[_SALT : _SALT + _NONCE], body[_SALT + _NONCE :], _HEADER)
    except InvalidTag:
        raise InputError(
            f"{shown(path)}: the password in ${PASSWORD_VARIABLE} is wrong, or the file is damaged."
        ) from None
    return zipfile.ZipFile(io.BytesIO(plain))


def _password(folder: Path) -> str:
    if not (password := os.environ.get(PASSWORD_VARIABLE)):
        raise InputError(
            f"{shown(folder)}: a locked reference needs its password. "
            f"Set it: export {PASSWORD_VARIABLE}=..."
        )
    return password


@cache
def _own_salt() -> bytes:
    """One for all the tasks that are locked together, so that opening them derives one key."""
    return secrets.token_bytes(_SALT)


@cache
def _key(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(os.fsencode(password), salt=salt, n=2**16, r=8, p=2, maxmem=GB, dklen=32)
