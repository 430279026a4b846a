"""Where a record lies in the datastore, and what worktrial adds to one."""

import re
import uuid
from pathlib import Path
from typing import Any, Literal

from worktrial.plugins import Conditions, digest_of
from worktrial.plugins.logs import Headline
from worktrial.plugins.records import Record

SCHEMA_VERSION = "0.3.0"
SAMPLES = "_samples.jsonl"
OWN_KEY = "worktrial"  # In a free-form map, whose values must be text, so it holds JSON.

_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|data", re.IGNORECASE)


class OwnTrial(Record):
    """All of a trial's row that EEE has no field for, so that reading it back loses nothing."""

    position: int
    identity: str
    row: dict[str, Any]


class OwnRecord(Record):
    version: Literal[1] = 1
    system: str
    benchmark: str | None
    system_key: str | None = None
    setup_key: str | None = None
    conditions: Conditions
    headline: Headline | None = None  # That of the log from which it was made.
    cut_short: str | None = None
    # EEE demands a score of every row, and a 0 would be a lie. So missing trials stand here.
    without_rows: list[OwnTrial]


def folder_name(name: str) -> str:
    """One that the datastore allows, and that is still this name's alone."""
    plain = re.sub(r"[^\w.+=@(),-]", "_", name, flags=re.ASCII)
    plain = plain[:80].strip(".")
    if _DEVICE.fullmatch(plain):
        plain = f"_{plain}"
    return name if name and plain == name else f"{plain}-{digest_of(name)[:6]}"


def model_id_of(name: str) -> tuple[str, str]:
    """The developer and the model. The id is made of the two, so that it agrees with its path."""
    *before, model = name.split("/")
    # In openrouter/meta-llama/llama-4, the maker comes after the service.
    developer = before[-1] if before else "unspecified"
    return folder_name(developer), folder_name(model)


def record_name(*identity: object) -> str:
    """The same for the same results, so that exporting again replaces and does not add."""
    return str(uuid.UUID(digest_of(identity)[:32], version=4))


def samples_beside(aggregate: Path) -> Path:
    return aggregate.with_name(aggregate.stem + SAMPLES)


def aggregate_of(path: Path) -> Path:
    """`path` is a record, or its samples."""
    is_samples = path.name.endswith(SAMPLES)
    return path.with_name(path.name.removesuffix(SAMPLES) + ".json") if is_samples else path
