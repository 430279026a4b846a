"""The systems that a gate found to be worse, which must not become the next run's baseline."""

from collections.abc import Iterable

from worktrial.core.records import Record
from worktrial.store.files import append_record, read_lines
from worktrial.store.run import RunFolder


class _Fall(Record):
    system: str  # Its digest.


def fallen(run: RunFolder) -> set[str]:
    return {fall.system for fall in read_lines(run.path / "falls.jsonl", _Fall)}


def record_falls(run: RunFolder, digests: Iterable[str]) -> None:
    for digest in set(digests) - fallen(run):
        append_record(run.path / "falls.jsonl", _Fall(system=digest))
