"""Any chart can be shown on a phone, and points' labels do not cover each other."""

import base64
import re
from itertools import combinations

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from worktrial.reports.chart_labels import spread_labels
from worktrial.reports.charts import chart_urls


def side_by_side(figure):
    figure.set_size_inches(12, 4)
    for axes in figure.subplots(1, 3):
        axes.barh(["a/long-name-of-a-system-that-must-be-wrapped", "b"], [1, 2], label="a legend")
        axes.set_title("a title")
    figure.legend()


def text_of(url):
    return base64.b64decode(url.partition(",")[2]).decode()


@pytest.mark.parametrize(
    ("chart", "can_be_narrow"),
    [
        (side_by_side, True),
        (lambda figure: figure.subplots().matshow([[1, 2], [3, 4]]), True),
        (lambda figure: figure.subplots().pie([1, 2]), True),
        (lambda figure: figure.subplots().twinx().plot([1, 2]), False),
        (lambda figure: figure.colorbar(figure.subplots().imshow([[1, 2]])), False),
    ],
)
def test_a_chart_is_laid_out_again_or_else_left_whole(chart, can_be_narrow):
    wide, narrow = chart_urls(chart)
    assert "light-dark(#ffffff" in text_of(wide) and bool(narrow) == can_be_narrow
    if narrow:
        assert (
            float(re.search(r'width="([\d.]+)pt"', text_of(narrow))[1]) < 0.75 * 420
        )  # Pixels, in points.
        for words in ("a title", "a legend"):
            assert text_of(narrow).count(f">{words}<") == text_of(wide).count(f">{words}<")


def test_labels_of_close_points_are_moved_apart_and_others_are_left():
    axes = Figure().subplots()
    line = {"textcoords": "offset points", "arrowprops": {"arrowstyle": "-"}}
    labels = [axes.annotate(f"name {n}", (0.5, 0.5 + n / 500), (7, 7), **line) for n in range(4)]
    plain = axes.annotate("on a bar", (0.5, 0.5), (0, 0), textcoords="offset points")
    spread_labels(axes)
    assert all(label.get_visible() for label in labels) and plain.xyann == (0, 0)
    boxes = map(Text.get_window_extent, labels)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
