"""The note that a run went on until its gate was settled, which later verdicts must allow for."""

from pydantic import Field

from worktrial.core.records import Count, Record
from worktrial.store.files import numbered, read_record, write_record
from worktrial.store.run import RunFolder

_MEND = "gate a new run in another folder"


class Looks(Record):
    systems: list[str]  # Their digests.
    repeats: list[Count] = Field(min_length=1)  # After which the gate looks, in order.


def _numbers(run: RunFolder) -> list[int]:
    return numbered(run.path / "looks", "looks", ".json")


def looks_at(run: RunFolder, system_digest: str) -> list[int] | None:
    """None if this system's trials were never run in that way."""
    for number in reversed(_numbers(run)):
        looks = read_record(run.path / "looks" / f"looks-{number}.json", Looks, _MEND)
        if looks and system_digest in looks.systems:
            return looks.repeats
    return None


def record_looks(run: RunFolder, looks: Looks) -> None:
    """The caller must hold the folder's lock."""
    if any(looks_at(run, digest) != looks.repeats for digest in looks.systems):
        (run.path / "looks").mkdir(exist_ok=True)
        number = max(_numbers(run), default=0) + 1
        write_record(run.path / "looks" / f"looks-{number}.json", looks)
