"""Lays any chart out again for a phone: its panels one below the other, and its text wrapped.

Shrinking the whole would make its text too small to read.
"""

import re
from textwrap import fill
from typing import Any

from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Affine2D, Bbox

from worktrial.reports.chart_labels import labels_in, spread_labels

_WIDTH, _TALLEST, _GAP = 3.6, 2.8, 0.15  # Inches. A panel with named rows may be taller.
_LINE, _NAME = 52, 22  # Characters.


def make_narrow(figure: Any) -> None:
    """Its parts end up beyond the figure's edges, so save it with `bbox_inches="tight"`."""
    places = {axes.bbox.bounds for axes in figure.axes}
    if len(places) < len(figure.axes) or any(a.get_label() == "<colorbar>" for a in figure.axes):
        raise ValueError("its panels cannot be parted")
    figure.set_layout_engine("none")
    parts = [figure, *figure.subfigs]
    notes = [text for part in parts for text in part.texts]
    legends = [legend for part in parts for legend in part.legends]
    top = 0.0
    for axes in (axes for axes in figure.axes if axes.get_visible()):
        top = _place(figure, axes, top) - _GAP
        if legend := axes.get_legend():
            top = _list_below(figure, legend, top)
    for legend in legends:
        top = _list_below(figure, legend, top)
    for note in notes:
        note.set(text=_wrapped(note.get_text(), _LINE + 6), ha="left", va="top", ma="left")
        note.set(position=(0, top), transform=_from_inches(figure), size=8)
        top = _inches(figure, note.get_window_extent()).y0 - _GAP


def _place(figure: Any, axes: Any, top: float) -> float:
    """Returns where it ends."""
    height = _inches(figure, axes.bbox).height
    axes.tick_params(labelleft=True, labelbottom=True, labeltop=False, labelsize=8)
    names = [label.get_text() for label in axes.get_yticklabels()]
    if not isinstance(axes.yaxis.get_major_locator(), FixedLocator):
        height = min(height, _TALLEST)
    elif any(len(name) > _NAME for name in names):
        lines = [_wrapped(name, _NAME) for name in names]
        axes.set_yticks(axes.get_yticks(), lines, size=7.5)
        height = max(height, 0.125 * len(names) * max(each.count("\n") + 1.4 for each in lines))
    title, xlabel = axes.get_title("left") or axes.get_title(), axes.get_xlabel()
    axes.set(xlabel="", title="")
    axes.set_title("", loc="left")
    for aside in filter(None, (axes.get_legend(), *labels_in(axes))):
        aside.set_in_layout(False)
    around = _inches(figure, axes.get_tightbbox())
    own = _inches(figure, axes.bbox)
    left, right = own.x0 - around.x0, min(around.x1 - own.x1, _WIDTH / 4)
    width = max(_WIDTH - left - right, _WIDTH / 3)
    axes.set_xlabel(_wrapped(xlabel, round(_LINE * width / _WIDTH)))
    if title:
        heading = figure.text(0, top, _wrapped(title, _LINE - 6), va="top", weight="bold")
        heading.set_transform(_from_inches(figure))
        top = _inches(figure, heading.get_window_extent()).y0 - _GAP
    place = Bbox.from_bounds(left, top - height, width, height).transformed(figure.dpi_scale_trans)
    axes.set_position(place.transformed(axes.figure.transSubfigure.inverted()))
    axes.set_in_layout(True)
    axes.get_xticklabels()  # Only this writes their texts.
    _thin_ticks(axes)
    spread_labels(axes)
    return float(_inches(figure, axes.get_tightbbox()).y0)


def _thin_ticks(axes: Any) -> None:
    """A label that would run into the one before it is left out."""
    end = float("-inf")
    for label in (tick.label1 for tick in axes.xaxis.get_major_ticks(len(axes.get_xticks()))):
        box = label.get_window_extent()
        if box.x0 > end + 4 or label.get_rotation():
            end = box.x1
        else:
            label.set_visible(False)


def _list_below(figure: Any, legend: Any, top: float) -> float:
    legend.set_visible(False)
    listed = figure.legend(
        legend.legend_handles,
        [_wrapped(text.get_text(), _LINE) for text in legend.get_texts()],
        title=legend.get_title().get_text() or None,
        loc="upper left",
        bbox_to_anchor=(0, top),
        bbox_transform=_from_inches(figure),
        borderaxespad=0,
        alignment="left",
        fontsize=8,
    )
    return float(_inches(figure, listed.get_window_extent()).y0) - _GAP


def _wrapped(text: str, width: int) -> str:
    # A name breaks after a slash, as it does after a hyphen.
    lines = (fill(re.sub(r"/(?=\S)", "/ ", line), width) for line in text.split("\n"))
    return "\n".join(lines).replace("/ ", "/")


def _from_inches(figure: Any) -> Any:
    """Unlike the figure's own, this one follows it when it is cropped."""
    return Affine2D().scale(*1 / figure.get_size_inches()) + figure.transFigure


def _inches(figure: Any, box: Any) -> Any:
    return box.transformed(figure.dpi_scale_trans.inverted())
