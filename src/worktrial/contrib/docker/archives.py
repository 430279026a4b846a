"""Takes files out of a container by way of the daemon, trusting nothing that comes."""

import contextlib
import tarfile
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from worktrial.contrib.docker.engine import Engine, Refused
from worktrial.plugins import FileError
from worktrial.plugins.sandboxes import (
    MAX_FILES,
    Receiver,
    SubmissionRefused,
    explain_refusal,
    wire,
)
from worktrial.plugins.text import MB, format_size

_HEADERS = 256 * MB  # The most that a tar file may be larger than what it holds.


@contextlib.asynccontextmanager
async def fetched(
    engine: Engine, path: str, max_bytes: int, /, **query: object
) -> AsyncIterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:

        def keep(data: bytes) -> None:
            if file.tell() + len(data) > max_bytes + _HEADERS:
                raise _too_large(max_bytes)
            file.write(data)

        with files_failing():
            await engine.call_at_length("GET", path, keep, **query)
        file.seek(0)
        yield file


@contextlib.contextmanager
def files_failing() -> Iterator[None]:
    """The daemon has answered, so it is sound. What it refuses is how the files lie."""
    try:
        yield
    except Refused as refusal:
        if "no such container" in str(refusal).lower():
            raise
        raise FileError(str(refusal)) from None


def _members_of(file: IO[bytes]) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                yield archive, member
    except (tarfile.TarError, KeyError) as error:
        raise FileError(f"the daemon's archive is damaged: {error}") from None


def unpack(
    file: IO[bytes], destination: Path, max_bytes: int, exclude: Sequence[str]
) -> dict[str, str]:
    size = count = 0
    with Receiver(destination, max_bytes) as receiver:
        for archive, member in _members_of(file):
            path = member.name
            # Cut, since matching takes the square of a path's depth.
            if _is_excluded(path.split("/")[1 : wire.MAX_DEPTH], exclude):
                continue
            if (count := count + 1) > MAX_FILES:
                raise SubmissionRefused(explain_refusal({"refused": "count"}, max_bytes))
            if len(path) > wire.MAX_PATH or path.count("/") >= wire.MAX_DEPTH:
                raise SubmissionRefused(explain_refusal({"refused": "depth"}, max_bytes))
            kind = "folder" if member.isdir() else "link" if member.issym() else "special"
            content = _content_of(archive, member)
            note = {"kind": "file" if content else kind, "executable": member.mode & 0o100}
            receiver.add_entry(note | {"path": path})
            while content and (data := content.read(wire.CHUNK)):
                if (size := size + len(data)) > max_bytes:
                    raise _too_large(max_bytes)
                receiver.add_data(data)
    return receiver.left_out


def _too_large(max_bytes: int) -> SubmissionRefused:
    return SubmissionRefused(f"it is larger than the limit of {format_size(max_bytes)}")


def _content_of(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    with contextlib.suppress(KeyError):
        # A hard link may be to a symbolic one.
        target = archive.getmember(member.linkname) if member.islnk() else member
        return archive.extractfile(target) if target.isfile() else None
    return None


def _is_excluded(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """As for tar, a pattern may match any run of a path's parts."""
    count = len(parts) if patterns else 0
    runs = ["/".join(parts[start:end]) for end in range(count + 1) for start in range(end)]
    return any(fnmatchcase(run, p.removeprefix("./").rstrip("/")) for run in runs for p in patterns)
