"""Pairs as many rows as can be paired, where each accepts a range of numbers in each column.

That is a largest matching in a bipartite graph. Its links can number the square of the rows, so
rows are sorted, a row's links are sought in one stretch of them, and only a few are listed. A
search through the others then places the rows that those leave out.
"""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Places = NDArray[np.int64]

_LINKS_A_ROW = 24  # That are listed, out of at most `_LINKS_WEIGHED`.
_LINKS_WEIGHED = 400
_FIRST_LOOK = 500  # Places.


def pair(
    found: Numbers, found_groups: Places, low: Numbers, high: Numbers, wanted_groups: Places
) -> Places:
    """For each wanted row, the found row that it is paired with, or -1.

    `found`, `low` and `high` have a line for each column. Only rows of one group can be paired.
    """
    count = len(found_groups)
    if not count or not len(wanted_groups):
        return np.full(len(wanted_groups), -1)
    if not len(found):
        found, low, high = (np.zeros((1, n)) for n in (count, *[len(wanted_groups)] * 2))
    groups = np.concatenate([found_groups, wanted_groups])
    for column in zip(found, low, high, strict=True):
        groups = _split(groups, _clusters(*column))
        if np.bincount(groups[:count]).max() == 1:
            break
    candidates: dict[int, int] = {}
    for index, column in enumerate(zip(found, low, high, strict=True)):
        _, starts, ends = _stretches(*column, groups[:count], groups[count:])
        if (total := int((ends - starts).sum())) < min(candidates.values(), default=total + 1):
            longest = (ends - starts).max()
        candidates[index] = total
        if total <= 2 * len(starts):
            break
    columns = sorted(range(len(found)), key=lambda index: candidates.get(index, np.inf))
    found, low, high = found[columns], low[columns], high[columns]  # The most selective first.
    flowed, most = None, count
    if len(found) > 1 and longest > 1:
        flowed, most = _by_flow(found, low, high, groups)
        if (flowed >= 0).sum() == most:
            return flowed
    order, starts, ends = _stretches(found[0], low[0], high[0], groups[:count], groups[count:])
    begun = None if flowed is None else np.where(flowed < 0, -1, np.argsort(order)[flowed])
    partners = _Search(found[:, order], low, high, starts, ends).largest(begun, most)
    return np.where(partners < 0, -1, order[partners])


def _by_flow(found: Numbers, low: Numbers, high: Numbers, groups: Places) -> tuple[Places, int]:
    """As a flow between kinds of rows that have the same links, and the most pairs there can be."""
    from scipy.sparse import csr_array  # Slow to import.
    from scipy.sparse.csgraph import maximum_flow

    count, kinds = found.shape[1], groups
    for numbers, least, most in zip(found, low, high, strict=True):
        edges = np.unique(np.concatenate([least, most]))
        between = np.searchsorted(edges, numbers) + np.searchsorted(edges, numbers, side="right")
        for bound in (least, most):
            kinds = _split(kinds, np.concatenate([between, np.searchsorted(edges, bound)]))
    _, given, given_kinds, supply = np.unique(kinds[:count], True, True, True)
    _, asked, asked_kinds, demand = np.unique(kinds[count:], True, True, True)
    found, low, high = found[:, given], low[:, asked], high[:, asked]
    order, starts, ends = _stretches(
        found[0], low[0], high[0], groups[given], groups[count + asked]
    )
    found, links, is_whole = np.ascontiguousarray(found[:, order]), [], True
    uses = np.zeros(len(order))
    is_linked = np.zeros(len(order), bool)
    random = np.random.default_rng(0)
    for kind, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        numbers = found[1, start:end]
        places = start + ((low[1, kind] <= numbers) & (numbers <= high[1, kind])).nonzero()[0]
        places = _fitting(found[1:], low[1:, kind], high[1:, kind], places)
        is_linked[places] = True
        if len(places) > (most := _LINKS_A_ROW * int(demand[kind])):
            # Those that are listed least, so that a row at the edge keeps its few links.
            step = 1 + len(places) // max(_LINKS_WEIGHED, 4 * most)
            places, is_whole = places[kind % step :: step], False
            places = places[np.argpartition(uses[places] + random.random(len(places)), most)[:most]]
        uses[places] += 1
        links.append(order[places])
    # The nodes are the wanted kinds, the found kinds, the source and the sink.
    first, source = len(asked), len(asked) + len(given)
    tails = np.repeat(np.arange(first), list(map(len, links)))
    capacities = np.concatenate([demand[tails], demand, supply]).astype(np.int32)
    tails = np.concatenate([tails, np.full(first, source), np.arange(first, source)])
    heads = np.concatenate(
        [first + np.concatenate(links), np.arange(first), np.full(len(given), source + 1)]
    )
    graph = csr_array(
        (capacities, (tails.astype(np.int32), heads.astype(np.int32))), (source + 2,) * 2
    )
    flow = maximum_flow(graph, source, source + 1).flow[:first, first:source].tocoo()
    partners = np.full(len(asked_kinds), -1)
    taken = _members(given_kinds, np.repeat(flow.col, flow.data))
    partners[_members(asked_kinds, np.repeat(flow.row, flow.data))] = taken
    most = min(supply[order[is_linked]].sum(), demand[[len(one) > 0 for one in links]].sum())
    return partners, len(taken) if is_whole else int(most)


def _members(kinds: Places, asked: Places) -> Places:
    """For each kind that is asked for, another row of that kind."""
    rows, order = np.argsort(kinds, kind="stable"), np.argsort(asked, kind="stable")
    nth = np.arange(len(asked)) - np.searchsorted(asked[order], asked[order])
    members = np.empty(len(asked), np.int64)
    members[order] = rows[np.searchsorted(kinds[rows], asked[order]) + nth]
    return members


def _split(groups: Places, by: Places) -> Places:
    return np.unique(groups * (by.max() + 1) + by, return_inverse=True)[1]


def _clusters(found: Numbers, low: Numbers, high: Numbers) -> Places:
    """Numbers the runs of ranges that overlap: first for the found rows, then for the wanted."""
    order = np.argsort(low)
    begins = np.r_[True, low[order][1:] > np.maximum.accumulate(high[order])[:-1]]
    return np.searchsorted(low[order][begins], np.concatenate([found, low]), side="right")


def _stretches(
    found: Numbers, low: Numbers, high: Numbers, found_groups: Places, wanted_groups: Places
) -> tuple[Places, Places, Places]:
    """An order of the found rows, and where in it each wanted row's range starts and ends."""
    rising, size = np.sort(found), len(found) + 1
    keys = found_groups * size + np.searchsorted(rising, found)
    order = np.argsort(keys, kind="stable")
    first = wanted_groups * size + np.searchsorted(rising, low)
    last = wanted_groups * size + np.searchsorted(rising, high, side="right")
    return order, np.searchsorted(keys[order], first), np.searchsorted(keys[order], last)


class _Search:
    """Pothen and Fan's search for augmenting paths. A found row is known by its place."""

    def __init__(
        self, found: Numbers, low: Numbers, high: Numbers, starts: Places, ends: Places
    ) -> None:
        self._found, self._low, self._high = np.ascontiguousarray(found), low, high
        self._partners = np.full(len(starts), -1)
        self._owners = np.full(found.shape[1], -1)
        # A row with one candidate loses nothing by taking it. Most rows are such.
        rows = np.flatnonzero(ends - starts == 1)
        numbers = found[:, starts[rows]]
        rows = rows[((low[:, rows] <= numbers) & (numbers <= high[:, rows])).all(axis=0)]
        taken, first = np.unique(starts[rows], return_index=True)
        self._partners[rows[first]], self._owners[taken] = taken, rows[first]
        # In this order, taking the first free place is already the best where one column counts.
        order = np.lexsort((starts, ends))
        self._waiting: list[int] = order[(ends - starts > 1)[order]].tolist()
        self._starts, self._ends = starts.tolist(), ends.tolist()
        self._free = bytearray((self._owners < 0).tobytes())
        self._has_no_free_link: set[int] = set()

    def largest(self, begun: Places | None, most: int) -> Places:
        """It can go on from the partners that are `begun`, and stops at `most` pairs."""
        if begun is not None:
            rows = np.flatnonzero(begun >= 0)
            self._partners, self._owners[:] = begun, -1
            self._owners[begun[rows]] = rows
            self._free = bytearray((self._owners < 0).tobytes())
            self._waiting = np.flatnonzero(begun < 0).tolist()
        left = [row for row in self._waiting if not self._move_along([row], [])]
        spare = len(self._free) - most
        while left and self._free.count(1) > spare:
            unseen = bytearray(b"\1") * len(self._free)
            lacking, still = self._free.count(1) - spare, []
            for row in left:
                if lacking and self._make_room(row, unseen):
                    lacking -= 1
                else:
                    still.append(row)
            if len(still) == len(left):
                break
            left = still
        return self._partners

    def _make_room(self, row: int, unseen: bytearray) -> bool:
        """Seeks a chain of rows that can each take the next one's place, the last a free one."""
        rows = [row]
        places: list[int] = []
        while rows:
            if (place := self._first_link(rows[-1], unseen)) < 0:
                del rows[-1:], places[-1:]
                continue
            unseen[place] = 0
            rows.append(int(self._owners[place]))
            places.append(place)
            if self._move_along(rows, places):
                return True
        return False

    def _move_along(self, rows: list[int], places: list[int]) -> bool:
        """If the last of the rows has a link to a free place."""
        last = rows[-1]
        if last in self._has_no_free_link or (free := self._first_link(last, self._free)) < 0:
            self._has_no_free_link.add(last)
            return False
        self._free[free] = 0
        for row, place in zip(rows, [*places, free], strict=True):
            self._partners[row], self._owners[place] = place, row
        return True

    def _first_link(self, row: int, is_open: bytearray) -> int:
        start, end = is_open.find(1, self._starts[row], self._ends[row]), self._ends[row]
        if start < 0 or len(self._found) == 1:
            return start
        flags, length = np.frombuffer(is_open, bool), _FIRST_LOOK
        while start < end:
            stop = min(start + length, end)
            places = start + flags[start:stop].nonzero()[0]
            if len(links := _fitting(self._found, self._low[:, row], self._high[:, row], places)):
                return int(links[0])
            start, length = stop, 8 * length
        return -1


def _fitting(found: Numbers, low: Numbers, high: Numbers, places: Places) -> Places:
    """Those of the places that lie in one row's ranges. All do in the first column."""
    for column in range(1, len(found)):
        if len(places) < 10 < len(found):
            numbers = found[:, places].T
            return places[((low <= numbers) & (numbers <= high)).all(axis=1)]
        numbers = found[column][places]
        places = places[(low[column] <= numbers) & (numbers <= high[column])]
    return places
