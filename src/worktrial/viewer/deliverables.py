"""What a trial left, lined up with its reference. Marks guide the eye: only the checks score."""

import filecmp
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import Any

from worktrial.core.conversation import SEALED_FOLDER
from worktrial.core.reference import Expected, Reference
from worktrial.core.text import shorten
from worktrial.core.units import plural
from worktrial.files.delimited import fold
from worktrial.files.values import read_value
from worktrial.viewer.files import MAX_LISTED, file_within, list_files
from worktrial.viewer.links import NotFound
from worktrial.viewer.previews import Preview, Rows, extracted, preview_of

MAX_SHOWN = 400  # Rows or lines. Past that, those that agree give way.
MAX_LINES, MAX_LINE = 3000, 2000
_MAX_WORDS = 200  # Of a line whose words are compared one by one, which is slow.

Piece = tuple[str, bool]  # A cell, or a part of a line, and whether it differs.
_Places = tuple[int | None, int | None]


@dataclass(frozen=True)
class Pair:
    """A row or a line of each side. One that a side lacks is None."""

    left: list[Piece] | None
    right: list[Piece] | None
    numbers: tuple[int | None, int | None] = (None, None)

    @property
    def kind(self) -> str:
        if self.left is None or self.right is None:
            return "omitted" if self.left is None else "surplus"
        return "changed" if any(differs for _, differs in (*self.left, *self.right)) else "same"


@dataclass(frozen=True)
class Alignment:
    pairs: list[Pair]
    summary: str
    differs: bool
    header: Pair | None = None  # For tables.
    name: str = ""


def _alignment(pairs: list[Pair], noun: str, header: Pair | None, name: str, how: str) -> Alignment:
    kinds = [pair.kind for pair in pairs]
    words = {"changed": "changed", "surplus": "not in the reference", "omitted": "left out"}
    parts = [f"{plural(kinds.count(k), noun)} {told}" for k, told in words.items() if k in kinds]
    if header and header.kind != "same":
        parts.insert(0, "the columns differ")
    summary = f"{', '.join(parts) or 'no difference'}; {plural(kinds.count('same'), noun)} alike."
    summary = summary[0].upper() + summary[1:] + how
    if len(pairs) > MAX_SHOWN:
        kept = sorted(range(len(pairs)), key=lambda n: kinds[n] == "same")[:MAX_SHOWN]
        summary += f" {MAX_SHOWN} of {len(pairs):,} are shown, those that differ before others."
        pairs = [pairs[n] for n in sorted(kept)]
    return Alignment(pairs, summary, bool(parts), header, name)


def align_text(left: str, right: str) -> Alignment:
    sides = [text.rstrip("\n").split("\n") for text in (left, right)]
    ours, theirs = ([shorten(line, MAX_LINE) for line in side[:MAX_LINES]] for side in sides)
    pairs, changed = [], 0
    for i, j in _matched_lines(ours, theirs):
        a, b = (None if n is None else side[n] for n, side in ((i, ours), (j, theirs)))
        numbers = (None if i is None else i + 1, None if j is None else j + 1)
        changed += a != b
        pairs.append(Pair(*_marked_words(a, b, _MAX_WORDS * (changed <= MAX_SHOWN)), numbers))
    is_cut = any(len(side) > MAX_LINES or max(map(len, side)) > MAX_LINE for side in sides)
    how = f" Only {MAX_LINES:,} lines of {MAX_LINE:,} characters are compared." * is_cut
    return _alignment(pairs, "line", None, "", how)


def _matched_lines(left: list[str], right: list[str]) -> Iterator[_Places]:
    """Equal lines first. Of those between, lines that start alike, as `Total: 5` and `Total: 6`."""
    for _, a, b, c, d in SequenceMatcher(lambda line: not line, left, right).get_opcodes():
        starts = ([line.split()[:1] for line in lines] for lines in (left[a:b], right[c:d]))
        for i, j in _matched(*(list(map(tuple, words)) for words in starts)):
            yield None if i is None else a + i, None if j is None else c + j


def _matched(left: Sequence[object], right: Sequence[object]) -> Iterator[_Places]:
    for _, a, b, c, d in SequenceMatcher(None, left, right).get_opcodes():
        yield from zip_longest(range(a, b), range(c, d))


def _marked_words(
    a: str | None, b: str | None, most: int
) -> tuple[list[Piece] | None, list[Piece] | None]:
    if a is None or b is None or a == b:
        return None if a is None else [(a, False)], None if b is None else [(b, False)]
    ours, theirs = (re.findall(r"\w+|\W", line) for line in (a, b))
    if max(len(ours), len(theirs)) > most:
        return [(a, True)], [(b, True)]
    steps = SequenceMatcher(str.isspace, ours, theirs, autojunk=False).get_opcodes()
    return (
        [("".join(ours[i:j]), tag != "equal") for tag, i, j, _, _ in steps],
        [("".join(theirs[i:j]), tag != "equal") for tag, _, _, i, j in steps],
    )


def _value(cell: str) -> object:
    """1,840.00 is 1840."""
    value = read_value(cell)
    return value.text if value.number is None else value.number


def align_tables(left: Rows, right: Rows, key: Sequence[str] = (), name: str = "") -> Alignment:
    """Columns go by name. Rows go by the `key`, or else by a first column that can be one."""
    (our_header, *ours), (their_header, *theirs) = left, right
    our_names, their_names = list(map(fold, our_header)), list(map(fold, their_header))
    shared = dict(_by_key(our_names, their_names))
    columns = {i: j for i, j in shared.items() if i is not None and j is not None}
    if not key and len({row[0] for row in theirs}) == len(theirs):
        key = their_header[:1]
    keys = {i: j for i, j in columns.items() if our_names[i] in map(fold, key)}
    if keys:
        places = _by_key(
            [tuple(row[i] for i in keys) for row in ours],
            [tuple(row[j] for j in keys.values()) for row in theirs],
        )
    else:
        places = _matched(
            [tuple(_value(row[i]) for i in columns) for row in ours],
            [tuple(_value(row[j]) for j in columns.values()) for row in theirs],
        )
    pairs = [
        _marked_cells(None if i is None else ours[i], None if j is None else theirs[j], columns)
        for i, j in places
    ]
    header = Pair(
        [(cell, i not in columns) for i, cell in enumerate(our_header)],
        [(cell, j not in columns.values()) for j, cell in enumerate(their_header)],
    )
    how = f" Rows are matched by {', '.join(their_header[j] for j in keys.values())}." * bool(keys)
    return _alignment(pairs, "row", header, name, how)


def _by_key(left: Sequence[object], right: Sequence[object]) -> Iterator[_Places]:
    """In the left's order, and then what only the right has."""
    waiting: dict[object, deque[int]] = defaultdict(deque)
    for j, value in enumerate(right):
        waiting[value].append(j)
    for i, value in enumerate(left):
        yield i, waiting[value].popleft() if waiting[value] else None
    yield from ((None, j) for j in sorted(j for rest in waiting.values() for j in rest))


def _marked_cells(a: list[str] | None, b: list[str] | None, columns: dict[int, int]) -> Pair:
    wrong = {
        i: j
        for i, j in columns.items()
        if a and b and a[i] != b[j] and _value(a[i]) != _value(b[j])
    }
    return Pair(
        None if a is None else [(cell, i in wrong) for i, cell in enumerate(a)],
        None if b is None else [(cell, j in wrong.values()) for j, cell in enumerate(b)],
    )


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


def entries_of(
    folder: Path | None, reference: Reference, converses: bool = False
) -> tuple[list[Entry], bool]:
    """Those that differ come first. Also whether these are all."""
    listing, entries = list_files(folder), []
    for name, size in listing.sizes.items():
        expected, state = reference.files.get(name), ""
        if converses and not expected and name.startswith(f"{SEALED_FOLDER}/"):
            continue  # The conversation has a page of its own.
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
    if left.text is not None and right.text is not None and not left.diff:
        return [align_text(left.text, right.text)]
    return []
