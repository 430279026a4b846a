"""Reads merged cells as a person does: a label for several rows, or a header of several."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from worktrial.files.delimited import fold
from worktrial.files.formula_syntax import Box

_TOP_ROWS = 40  # Where a header can be.


def unmerged(
    rows: Iterable[list[str]], merges: list[Box], wanted: Collection[str]
) -> Iterator[list[str]]:
    """As many rows as were given. `wanted` are the names that the columns are expected to have."""
    starting = defaultdict(list)
    for box in merges:
        starting[box.top].append(box)
    rows = _uncovered(rows, starting)
    top = list(islice(rows, _TOP_ROWS))
    if header := _header(top, starting):
        names = _names(top, merges, header, {fold(name) for name in wanted})
        top[header.start - 1 : header.stop - 1] = [*([] for _ in header[1:]), names]
    labels: dict[int, tuple[int, str]] = {}  # By column, with the last row that it stands for.
    for number, row in enumerate((row for part in (top, rows) for row in part), 1):
        labels = {column: label for column, label in labels.items() if label[0] >= number}
        for column, (_, text) in labels.items() if any(row) else ():
            row[column] = text
        for box in starting.get(number, ()) if number not in header else ():
            if box.left == box.right <= len(row):
                labels[box.left - 1] = box.bottom, row[box.left - 1]
        yield row


def _uncovered(rows: Iterable[list[str]], starting: dict[int, list[Box]]) -> Iterator[list[str]]:
    """A merge shows its first cell, and hides what the others hold."""
    current: list[Box] = []
    for number, row in enumerate(rows, 1):
        current = [box for box in (*current, *starting.get(number, ())) if box.bottom >= number]
        for box in current:
            for column in range(box.left - (number != box.top), min(box.right, len(row))):
                row[column] = ""
        yield row


def _header(top: list[list[str]], starting: dict[int, list[Box]]) -> range:
    """The numbers of its rows, if the table starts with a name that is merged down."""
    widest = 0  # Of the titles and remarks above.
    for number, row in enumerate(top, 1):
        boxes = [box for box in starting.get(number, ()) if any(row[box.left - 1 : box.left])]
        last = max((box.bottom for box in boxes if box.left == box.right), default=number)
        if number < last <= len(top):
            width = sum(map(any, zip(*top[number - 1 : last], strict=True)))
            has_group = any(box.left < box.right and box.bottom < last for box in boxes)
            if width > 1 and (widest <= width // 2 or (has_group and widest < width)):
                return range(number, last + 1)
        widest = max(widest, sum(map(bool, row)))
    return range(0)


def _names(top: list[list[str]], merges: list[Box], header: range, wanted: set[str]) -> list[str]:
    """Under a group's name, a column goes by its own if that is enough to tell it apart."""
    groups = [box for box in merges if box.top in header and box.left < box.right]
    stacks, is_grouped = [], []
    for column in range(1, len(top[header.start - 1]) + 1):
        above = {box.top: box.left for box in groups if box.left <= column <= box.right}
        labels = (top[row - 1][above.get(row, column) - 1] for row in header)
        stacks.append([label for label in labels if label] or [""])
        is_grouped.append(bool(above))
    uses = Counter(fold(stack[-1]) for stack in stacks)
    names = []
    for stack, grouped in zip(stacks, is_grouped, strict=True):
        joined = [" ".join(stack), " ".join(stack[::-1])]
        own = [stack[-1]] * (uses[fold(stack[-1])] == 1)
        choices = [*own, *joined] if grouped else [*joined, *own, stack[0]]
        names.append(next((name for name in choices if fold(name) in wanted), choices[0]))
    return names
