"""Which items of a list are in their right order."""

from bisect import bisect_left


def longest_rising(places: list[int]) -> list[int]:
    """The positions of a longest run of them that are in order, with gaps or without."""
    ends: list[int] = []  # For each length, the least place at which such a run ends.
    lengths = []
    for place in places:
        lengths.append(length := bisect_left(ends, place))
        ends[length : length + 1] = [place]
    run: list[int] = []
    for position in reversed(range(len(lengths))):
        if lengths[position] == len(ends) - len(run) - 1:
            run.append(position)
    return run[::-1]
