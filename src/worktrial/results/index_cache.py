"""Where a run's index is kept between commands. Whatever goes wrong here, there just is none.

It lies in the user's own cache and never in the run, which may come from anybody, or be read-only.
A file holds a line with the run's path, a checksum, a line of JSON, and the rows as Parquet.
"""

import contextlib
import hashlib
import importlib.metadata
import io
import json
import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
import pydantic

from worktrial.core.places import PACKAGE, cache_folder, is_run_folder, own_version

_MAKES_ROWS = ("core", "store", "results")
_UNFINISHED = ".part"
_ABANDONED_AFTER = 3600  # Seconds.


def index_folder() -> Path:
    return cache_folder() / f"index-{os.geteuid()}"


def _file_of(run: Path) -> Path:
    return index_folder() / hashlib.sha256(os.fsencode(run)).hexdigest()[:32]


def _is_private(folder: Path) -> bool:
    """In a shared cache, another user could have made it first."""
    status = folder.lstat()
    return status.st_uid == os.geteuid() and not status.st_mode & 0o077


@cache
def _maker() -> bytes:
    """Any other code may make other rows of the same records, whatever its version says."""
    prices = importlib.metadata.version("genai-prices")
    versions = (own_version(), sys.version, pl.__version__, pydantic.VERSION, prices)
    digest = hashlib.sha256(repr(versions).encode())
    for package in _MAKES_ROWS:
        for source in sorted((PACKAGE / package).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()


def _heading(run: Path, body: bytes) -> bytes:
    checksum = hashlib.sha256(_maker())
    checksum.update(body)
    return f"{json.dumps(str(run))}\n{checksum.hexdigest()}\n".encode()


def load(run: Path) -> tuple[dict[str, Any], pl.DataFrame] | None:
    try:
        if not _is_private(index_folder()):
            return None
        with _file_of(run).open("rb") as file:
            heading, body = file.readline() + file.readline(), file.read()
        if heading != _heading(run, body):
            return None
    except OSError:
        return None
    header, _, rows = body.partition(b"\n")
    return json.loads(header), pl.read_parquet(rows).rechunk()


def save(run: Path, header: dict[str, Any], rows: pl.DataFrame) -> None:
    with contextlib.suppress(OSError):
        (folder := index_folder()).mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            return
        _prune(folder)
        rows.write_parquet(table := io.BytesIO(), statistics=False)
        body = json.dumps(header).encode() + b"\n" + table.getvalue()
        # Under a name of its own, as another command may be saving too.
        with tempfile.NamedTemporaryFile(dir=folder, suffix=_UNFINISHED, delete=False) as file:
            try:
                file.writelines([_heading(run, body), body])
                file.flush()
                os.replace(file.name, _file_of(run))
            finally:
                Path(file.name).unlink(missing_ok=True)


def _prune(folder: Path) -> None:
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if not _is_of_use(path):
                path.unlink()


def _is_of_use(path: Path) -> bool:
    if path.suffix == _UNFINISHED:
        return time.time() - path.stat().st_mtime < _ABANDONED_AFTER
    with path.open("rb") as file:
        try:
            return is_run_folder(Path(json.loads(file.readline())))
        except (ValueError, TypeError):
            return False
