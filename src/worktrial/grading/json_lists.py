"""Pairs the items of two JSON lists, at any length, so that the most values come out right."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from worktrial.files.delimited import fold
from worktrial.files.values import Tolerance, read_value

_MAX_GAINS = 40_000  # Pairs of items that are compared one by one.
_FEW = 100
_MAX_NUMBERS = 50  # Of an item, by which it is paired.

Leaf = tuple[Decimal, str] | str  # A number with its unit, or anything else as text.
Leaves = dict[str, Leaf]  # By their paths.


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=float, ensure_ascii=False)


class Pairing:
    """`gain` counts the values of a wanted item that a found one has right."""

    def __init__(
        self,
        found: list[Any],
        wanted: list[Any],
        gain: Callable[[Any, Any], int],
        tolerance_of: Callable[[str, Decimal], Tolerance] | None,
    ) -> None:
        self._found, self._wanted, self._gain = found, wanted, gain
        self._tolerance_of = tolerance_of
        self._partners = [-1] * len(wanted)

    def partners(self) -> list[int]:
        """For each wanted item, the position of its found one, or -1."""
        self._pair_the_same()
        if self._pairs_left() and self._tolerance_of:  # An equal item may be the only one near.
            self._partners = [-1] * len(self._wanted)
        if self._pairs_left() > _FEW:
            self._pair_by_leaves()
        given, open_ = self._left()
        pairs: Any = zip(range(len(open_)), range(len(given)), strict=False)
        if 1 < len(given) * len(open_) <= _MAX_GAINS:
            from scipy.optimize import linear_sum_assignment  # Slow to import.

            gains = [[self._gain(self._found[f], self._wanted[w]) for f in given] for w in open_]
            pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
        for row, column in pairs:
            self._partners[open_[row]] = given[column]
        return self._partners

    def _left(self) -> tuple[list[int], list[int]]:
        """The found and the wanted items that have no partner, whatever order they came in."""
        given = set(range(len(self._found))) - set(self._partners)
        open_ = [place for place, partner in enumerate(self._partners) if partner < 0]
        return (
            sorted(given, key=lambda place: (canonical(self._found[place]), place)),
            sorted(open_, key=lambda place: canonical(self._wanted[place])),
        )

    def _pairs_left(self) -> int:
        open_ = self._partners.count(-1)
        return open_ * (len(self._found) - len(self._wanted) + open_)

    def _pair_the_same(self) -> None:
        unused = defaultdict(list)
        for place in reversed(range(len(self._found))):
            unused[canonical(self._found[place])].append(place)
        self._partners = [(unused[canonical(item)] or [-1]).pop() for item in self._wanted]

    def _pair_by_leaves(self) -> None:
        """First those that are right throughout. Then by one value, the most selective first."""
        given, open_ = self._left()
        found = {place: dict(_leaves(self._found[place], "")) for place in given}
        wanted = {place: dict(_leaves(self._wanted[place], "")) for place in open_}
        seen: dict[str, set[Leaf]] = defaultdict(set)
        for leaves in wanted.values():
            for path, leaf in leaves.items():
                seen[path].add(leaf)

        def selectivity(path: str) -> tuple[int, bool]:
            return len(seen[path]), isinstance(next(iter(seen[path])), str)

        paths = sorted(seen, key=selectivity, reverse=True)[:_MAX_NUMBERS]
        self._pair_on(set(seen), found, wanted)
        for path in paths:
            if self._pairs_left() <= _MAX_GAINS:
                break
            self._pair_on({path}, found, wanted)

    def _pair_on(
        self, paths: set[str], found: dict[int, Leaves], wanted: dict[int, Leaves]
    ) -> None:
        import numpy as np

        from worktrial.grading.pairing import pair

        given, open_ = self._left()
        items = [
            sorted((path, leaf) for path, leaf in leaves.items() if path in paths)
            for leaves in (*(found[place] for place in given), *(wanted[place] for place in open_))
        ]
        shapes: dict[object, int] = {}
        groups = np.zeros(len(items), np.int64)
        width = min(_MAX_NUMBERS, max(map(len, items), default=0))
        numbers, reach = np.zeros((2, width, len(items)))
        for index, leaves in enumerate(items):
            shape = tuple((path, isinstance(leaf, str) and leaf) for path, leaf in leaves)
            groups[index] = shapes.setdefault(shape or index, len(shapes))
            numeric = [(path, leaf) for path, leaf in leaves if isinstance(leaf, tuple)]
            for column, (path, (number, unit)) in enumerate(numeric[:width]):
                numbers[column, index] = max(-1e300, min(float(number), 1e300))
                if self._tolerance_of and index >= len(given):
                    margin = self._tolerance_of(path, number).in_unit(unit).margin(number)
                    reach[column, index] = min(margin, Decimal("1e300"))
        count = len(given)
        reach += 1e-12 * (abs(numbers) + reach)
        low, high = (numbers - reach)[:, count:], (numbers + reach)[:, count:]
        partners = pair(numbers[:, :count], groups[:count], low, high, groups[count:])
        for place, partner in zip(open_, partners.tolist(), strict=True):
            self._partners[place] = given[partner] if partner >= 0 else -1


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Leaf]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{fold(key)}")
    elif isinstance(value, list) and value:
        for index, item in enumerate(sorted(value, key=canonical)):
            yield from _leaves(item, f"{path}.{index}")
    elif isinstance(value, str):
        read = read_value(value)
        yield path, read.text if read.number is None else (read.number, read.unit)
    else:
        yield path, (value, "") if isinstance(value, Decimal) else canonical(value)
