"""What a trial left, with its checks' marks on it and the reference beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from worktrial.core.conversation import SEALED_FOLDER
from worktrial.core.marks import MAX_MARKS, storable
from worktrial.core.reference import Reference
from worktrial.viewer.drawing import Pane, Pin, pane_of
from worktrial.viewer.files import MAX_LISTED, file_within, list_files, plain_path
from worktrial.viewer.links import NotFound
from worktrial.viewer.losses import Loss

_MAX_REFERENCES = 4  # Beside one file, whose checks may each have their own.


@dataclass(frozen=True)
class Entry:
    name: str
    size: int | None  # None if the agent did not leave it.
    losses: Sequence[Loss]

    @property
    def points(self) -> float:
        """Those of a check of several files are shared among them."""
        return min(1.0, sum(loss.points / len(loss.files) for loss in self.losses))

    @property
    def has_own_points(self) -> bool:
        return all(len(loss.files) == 1 for loss in self.losses)


class Marking(NamedTuple):
    loss: Loss
    pins: list[Pin]  # On this file.
    is_cut: bool


@dataclass(frozen=True)
class Shown:
    name: str
    left: Pane | None  # None if the agent did not leave it.
    right: Sequence[Pane]
    markings: Sequence[Marking]


def entries_of(
    folder: Path | None,
    reference: Reference,
    converses: bool = False,
    losses: Sequence[Loss] = (),
) -> tuple[list[Entry], bool]:
    """Those that lost most come first. Also whether these are all."""
    listing = list_files(folder)
    sizes: dict[str, int | None] = {
        name: size
        for name, size in listing.sizes.items()
        # The conversation has a page of its own.
        if name in reference.files or not (converses and name.startswith(f"{SEALED_FOLDER}/"))
    }
    known = set(map(storable, sizes))
    graded = (name for loss in losses if loss.is_kept for name in loss.files)
    for name in dict.fromkeys(name for name in graded if name not in known):
        if (path := folder and plain_path(folder, name)) is None or path.is_file():
            sizes[name] = path.stat().st_size if path else None
    lacking = [name for name in reference.files if listing.is_whole and name not in sizes]
    sizes |= dict.fromkeys(lacking[:MAX_LISTED])
    entries = [Entry(name, size, _of_file(losses, name)) for name, size in sizes.items()]
    return sorted(entries, key=lambda entry: (not entry.losses, -entry.points)), listing.is_whole


def side_by_side(
    folder: Path | None,
    name: str,
    reference: Reference,
    losses: Sequence[Loss] = (),
    most: int = MAX_MARKS,
) -> Shown:
    """With at `most` so many marks of each check, or so many rows of a table that has none."""
    numbers, markings = count(1), []
    for loss in _of_file(losses, name):
        marks = loss.marks_on(storable(name))
        own = [Pin(next(numbers), mark, mark.at) for mark in marks[:most]]
        markings.append(Marking(loss, own, loss.more_marks > 0 or len(marks) > most))
    pins = [pin for marking in markings for pin in marking.pins]
    right = _references(name, reference, pins, most)
    try:
        path = file_within(folder, name)
    except NotFound:
        if not (right or markings):
            raise
        return Shown(name, None, right, markings)
    return Shown(name, pane_of(path, name, pins, most, is_reference=False), right, markings)


def _of_file(losses: Sequence[Loss], name: str) -> list[Loss]:
    return [loss for loss in losses if storable(name) in loss.files]


def _references(name: str, reference: Reference, pins: list[Pin], most: int) -> list[Pane]:
    """Those that the marks point into, or else the one that goes with this name."""
    by_file: dict[Path, list[Pin]] = {}
    for pin in pins:
        if (at := pin.mark.reference) and (path := reference.named.get(at.file)):
            by_file.setdefault(path, []).append(pin._replace(at=at))
    usual = reference.files[name].path if name in reference.files else None
    if usual and not by_file:
        by_file[usual] = []
    return [
        replace(pane_of(path, path.name, own, most, is_reference=True), is_usual=path == usual)
        for path, own in list(by_file.items())[:_MAX_REFERENCES]
    ]
