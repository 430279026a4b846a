"""The members of an `.eval` archive. `zipfile` lists them, but before 3.14 it lacks Zstandard."""

import io
import struct
import sys
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.plugins import InputError
from worktrial.plugins.logs import AGAIN, jsonfile, parsed, too_large
from worktrial.plugins.text import GB, format_size, shown

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_UNPACKED = 100 * GB
_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and of the extras.


@dataclass(frozen=True, slots=True)
class Member:
    path: Path
    name: str
    offset: int
    method: int
    packed_size: int
    size: int
    checksum: int

    @property
    def fits(self) -> bool:
        return max(self.size, self.packed_size) <= jsonfile.MAX_BYTES

    def read(self) -> Any:
        if not self.fits:
            raise too_large(self.path, self.name)
        try:
            data = self._unpacked(self._packed())
        except (OSError, EOFError, ValueError, struct.error, zlib.error, zstd.ZstdError):
            data = None
        if data is None or len(data) != self.size or zlib.crc32(data) != self.checksum:
            raise InputError(f"{shown(self.path)}: {self.name} is damaged. {AGAIN}")
        return parsed(data, self.path, self.name)

    def _packed(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
            return file.read(self.packed_size)

    def _unpacked(self, packed: bytes) -> bytes:
        """Never more than a byte beyond the size that the archive gives, which may be a lie."""
        if self.method == _ZSTANDARD:
            return zstd.ZstdFile(io.BytesIO(packed)).read(self.size + 1)
        if self.method == zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, self.size + 1)
        if self.method == zipfile.ZIP_STORED:
            return packed
        raise InputError(f"{shown(self.path)}: is not packed as Inspect packs its logs. {AGAIN}")


def members_of(path: Path) -> dict[str, Member]:
    """Of two with one name, the later stands, as it does for Inspect."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                i.filename: Member(
                    path,
                    i.filename,
                    i.header_offset,
                    i.compress_type,
                    i.compress_size,
                    i.file_size,
                    i.CRC,
                )
                for i in archive.infolist()
            }
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error):
        raise InputError(
            f"{shown(path)}: is cut short, or is no `.eval` archive: it has no list of its "
            f"contents. {AGAIN}"
        ) from None
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read: {error.strerror}.") from None
    if sum(member.packed_size for member in members.values()) > path.stat().st_size:
        raise InputError(f"{shown(path)}: is damaged: its members overlap. {AGAIN}")
    if sum(member.size for member in members.values()) > MAX_UNPACKED:
        raise InputError(
            f"{shown(path)}: unpacks to more than the limit of {format_size(MAX_UNPACKED)}. "
            "Give its scores as a table."
        )
    return members
