"""What a trial left, each file beside its reference."""

import filecmp
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worktrial.core.reference import Expected, Reference
from worktrial.viewer.differences import Alignment, align_tables, align_text
from worktrial.viewer.files import MAX_LISTED, file_within, list_files
from worktrial.viewer.links import NotFound
from worktrial.viewer.previews import Preview, extracted, preview_of


@dataclass(frozen=True)
class Entry:
    name: str
    size: int | None  # None if only the reference has it.
    state: str  # same, differs or absent; empty if there is no reference for it.


@dataclass(frozen=True)
class Shown:
    name: str
    left: Preview | None
    right: Preview | None
    alignments: list[Alignment] = field(default_factory=list)
    changes: dict[str, Any] | None = None  # Between two pictures.


def entries_of(folder: Path | None, reference: Reference) -> tuple[list[Entry], bool]:
    """Those that differ come first. Also whether these are all."""
    listing, entries = list_files(folder), []
    for name, size in listing.sizes.items():
        expected, state = reference.files.get(name), ""
        if expected:
            same = filecmp.cmp(file_within(folder, name), expected.path, shallow=False)
            state = "same" if same else "differs"
        entries.append(Entry(name, size, state))
    lacking = [name for name in reference.files if listing.is_whole and name not in listing.sizes]
    entries += [Entry(name, None, "absent") for name in lacking[:MAX_LISTED]]
    return sorted(entries, key=lambda entry: entry.state != "differs"), listing.is_whole


def side_by_side(folder: Path | None, name: str, expected: Expected | None) -> Shown:
    try:
        path = file_within(folder, name)
    except NotFound:
        if expected is None:
            raise
        return Shown(name, None, preview_of(expected.path, expected.path.name))
    left = preview_of(path, name)
    if expected is None:
        return Shown(name, left, None)
    right = preview_of(expected.path, expected.path.name)
    if left.form == right.form == "picture":
        return Shown(name, left, right, changes=extracted("changes", path, expected.path))
    return Shown(name, left, right, _alignments(left, right, expected))


def _alignments(left: Preview, right: Preview, expected: Expected) -> list[Alignment]:
    if len(left.tables) == len(right.tables) == 1:
        ((name, ours),), (theirs,) = left.tables.items(), right.tables.values()
        return [align_tables(ours, theirs, expected.key, name)]
    if left.tables and right.tables:
        return [
            align_tables(
                left.tables.get(name, [[""]]), right.tables.get(name, [[""]]), expected.key, name
            )
            for name in {**left.tables, **right.tables}
        ]
    if left.text is not None and right.text is not None:
        return [align_text(left.text, right.text)]
    return []
