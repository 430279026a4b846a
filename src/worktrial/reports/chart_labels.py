"""Keeps the labels of a chart's points off each other, and inside the chart."""

from math import cos, radians, sin
from typing import Any

from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

_OFFSETS = [  # In points.
    (reach * cos(radians(angle)), reach * sin(radians(angle)))
    for reach in (7, 16, 28)
    for angle in (135, 315, 45, 225, 180, 0, 100, 280)
]


def labels_in(axes: Any) -> list[Any]:
    """Only one with a line to its point can be moved."""
    labels = (text for text in axes.texts if isinstance(text, Annotation) and text.arrow_patch)
    return [label for label in labels if label.anncoords == "offset points"]


def spread_labels(axes: Any) -> None:
    """Call it once the axes have their size. A label with no room is left to the tables."""
    point = axes.figure.dpi / 72
    room = axes.bbox.padded(9 * point)
    places = (
        axes.transData.transform((axes.convert_xunits(x), axes.convert_yunits(y)))
        for x, y in (label.xy for label in labels_in(axes))
    )
    taken = [Bbox([place, place]).padded(3 * point) for place in places]

    def fits(label: Any) -> bool:
        label.get_window_extent()  # Only this works out its place.
        box = Text.get_window_extent(label)  # Without its line.
        is_inside = room.contains(*box.min) and room.contains(*box.max)
        if is_free := is_inside and not box.count_overlaps(taken):
            taken.append(box.padded(1))
        return bool(is_free)

    for label in labels_in(axes):
        label.set_in_layout(False)
        if not (fits(label) or any(fits(_moved(label, *offset)) for offset in _OFFSETS)):
            label.set_visible(False)


def _moved(label: Any, x: float, y: float) -> Any:
    label.xyann = x, y
    label.set(ha="left" if x >= 0 else "right", va="center")
    return label
