"""Copies Linux programs, built for any processor, with the libraries that they load."""

import re
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"


def copy_stripped(source: Path, target: Path) -> None:
    """Leaves out all that is never loaded. Symbols are three quarters of a Python."""
    data = bytearray(source.read_bytes())
    if data.startswith(_ELF_64_LITTLE_ENDIAN):
        (table,) = struct.unpack_from("<Q", data, 0x20)
        entry_size, entries = struct.unpack_from("<HH", data, 0x36)
        end = table + entries * entry_size
        for entry in range(table, end, entry_size):
            offset, size = struct.unpack_from("<8xQ16xQ", data, entry)
            end = max(end, offset + size)
        del data[end:]
        struct.pack_into("<Q", data, 0x28, 0)  # There is no table of sections any more.
        struct.pack_into("<HH", data, 0x3C, 0, 0)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    target.chmod(0o755)


def copy_libraries(programs: Iterable[Path], offered: Mapping[str, Path], target: Path) -> None:
    """Copies those of `offered` that the programs name, and those that these name in turn."""
    waiting = list(programs)
    while waiting:
        for found in set(re.findall(rb"lib[\w+-]+\.so[.\d]*(?=\0)", waiting.pop().read_bytes())):
            name = found.decode()
            if name in offered and not (target / name).exists():
                copy_stripped(offered[name], target / name)
                waiting.append(target / name)
