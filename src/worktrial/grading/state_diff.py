"""Where two states differ, given the places that do not count and the lists that have no order."""

import itertools
import json
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from worktrial.core.conversation import Change, Place, changes_between

# A dot is also one within a key, such as an e-mail address.
_WILDCARDS = {"**.": "(?:.*\0)?", "**": ".*", "*": "[^\0]*", ".": "[.\0]"}
_ROUNDING = 1e-9  # The same amounts, added up in another order, can differ by this much.
_MAX_NEAR = 300  # Of a list's items that have no exact like, since each is held to all the others.


class Paths:
    """Such as orders.*.updated_at. Each stands for all that lies within it too."""

    def __init__(self, paths: Sequence[str]) -> None:
        dotted = (
            re.sub(r"\[(\d+|\*)\]", r".\1", path).removeprefix("$").strip(".") for path in paths
        )
        parts = (re.split(r"(\*\*\.|\*\*|\*|\.)", path) for path in dotted)
        either = "|".join("".join(_WILDCARDS.get(p) or re.escape(p) for p in one) for one in parts)
        self._pattern = re.compile(f"(?s:{either})(?:\0|\\Z)" if paths else "(?!)")

    def cover(self, place: Place) -> bool:
        return self._pattern.match("\0".join(map(str, place))) is not None

    def name(self, place: Place) -> bool:
        return self._pattern.fullmatch("\0".join(map(str, place))) is not None


class StateDiff:
    def __init__(
        self,
        ignore: Sequence[str],
        unordered: Sequence[str],
        tolerance: float,
        any_keys: Sequence[str] = (),
    ) -> None:
        self._any_keys = Paths(any_keys)
        self._ignore, self._unordered, self._tolerance = Paths(ignore), Paths(unordered), tolerance

    def between(self, before: Any, after: Any) -> tuple[list[Change], list[Place]]:
        """The changes that count, and the places of the ignored ones. Positions are `after`'s."""
        counted, ignored = [], []
        for change in self._changes(before, after, ()):
            if self._ignore.cover(change.place):
                ignored.append(change.place)
            elif not self._is_close(change.before, change.after):
                counted.append(change)
        return counted, ignored

    def _is_close(self, one: Any, other: Any) -> bool:
        kinds = {type(one), type(other)}
        if not kinds <= {int, float} or max(abs(one), abs(other)) > 2**53:
            return False
        noise = _ROUNDING + 2 * math.ulp(one) if float in kinds else 0
        return bool(abs(one - other) <= self._tolerance + noise)

    def _changes(self, before: Any, after: Any, place: Place) -> Iterator[Change]:
        if before == after and json.dumps(before) == json.dumps(after):  # Quick, and 1 is not true.
            return
        if type(before) is type(after) is list:
            is_free = self._unordered.name(place)
            before = self._lined_up(before, after, place) if is_free else dict(enumerate(before))
            after = dict(enumerate(after))
        elif type(before) is type(after) is dict and self._any_keys.name(place):
            keys, placed = list(after), self._lined_up([*before.values()], [*after.values()], place)
            before = {keys[n] if n < len(keys) else n: record for n, record in placed.items()}
        if not type(before) is type(after) is dict:
            yield from changes_between(before, after, place)
            return
        for key in before | after:
            if key in before and key in after:
                yield from self._changes(before[key], after[key], (*place, key))
            else:
                old, new = ({key: one[key]} if key in one else {} for one in (before, after))
                yield from changes_between(old, new, place)

    def _lined_up(self, items: list[Any], others: list[Any], place: Place) -> dict[int, Any]:
        """Each item at the position of its like among the others, and the rest in the gaps."""
        positions = defaultdict[str, deque[int]](deque)
        for position, other in enumerate(others):
            positions[self._likeness(other, (*place, 0))].append(position)
        placed, rest = {}, []
        for item in items:
            if free := positions[self._likeness(item, (*place, 0))]:
                placed[free.popleft()] = item
            else:
                rest.append(item)
        if self._tolerance and len(rest) <= _MAX_NEAR:
            rest = [item for item in rest if not self._put_near(item, others, placed, place)]
        gaps = (position for position in itertools.count() if position not in placed)
        return placed | dict(zip(gaps, rest, strict=False))

    def _put_near(self, item: Any, others: list[Any], placed: dict[int, Any], place: Place) -> bool:
        """At the first free position from which it differs by no more than the tolerance."""
        for position in itertools.islice(
            (n for n in range(len(others)) if n not in placed), _MAX_NEAR
        ):
            if not any(
                map(self._counts, self._changes(item, others[position], (*place, position)))
            ):
                placed[position] = item
                return True
        return False

    def _counts(self, change: Change) -> bool:
        return not (self._ignore.cover(change.place) or self._is_close(change.before, change.after))

    def _likeness(self, value: Any, place: Place) -> str:
        if not isinstance(value, dict | list):
            rounded = round(value, 8) if isinstance(value, float) else value
            return repr(
                int(rounded) if isinstance(rounded, float) and rounded % 1 == 0 else rounded
            )
        items = value.items() if isinstance(value, dict) else enumerate(value)
        kept = ((key, item) for key, item in items if not self._ignore.cover((*place, key)))
        parts = {key: self._likeness(item, (*place, key)) for key, item in kept}
        if isinstance(value, dict):
            return f"{{{','.join(sorted(f'{key!r}:{part}' for key, part in parts.items()))}}}"
        listed = sorted(parts.values()) if self._unordered.name(place) else parts.values()
        return f"[{','.join(listed)}]"
