"""What every chart shares: its style, its colours, and how it is saved."""

import base64
import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from colorsys import hls_to_rgb, rgb_to_hls
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.core.errors import InputError, first_few
from worktrial.core.text import printable, shorten, shown
from worktrial.reports.document import Chart
from worktrial.results.outputs import CHART_MAKER, check_output, write_output

# Okabe and Ito's colours, which colour-blind readers can tell apart, without their yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#767676"
MAX_ROWS = 40
FIGURE: dict[str, Any] = {"figsize": (8, 5), "layout": "constrained"}
_drawing = threading.Lock()  # Matplotlib's settings are global.
_COLOUR = re.compile(r"(?:(?<=fill: )|(?<=stroke: ))#[0-9a-f]{6}")
_DARK_PAGE = "#171c25"  # The viewer's cards.
_MARKERS = "osD^v"
_DASHES = ("-", "--", ":", "-.")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Names stay text, which can be searched and copied.
    "svg.hashsalt": "worktrial",  # The same results give the same file.
    "text.parse_math": False,  # A $ in a name is a dollar sign.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


def check_chart_path(path: Path | None) -> None:
    """Call it before slow work, so that a slip in the name costs nothing."""
    if path and path.suffix.lower() not in (".svg", ".png"):
        raise InputError(f"--plot {shown(path)}: the name must end in .svg or .png.")
    if path and not path.parent.is_dir():
        raise InputError(f"--plot {shown(path)}: there is no folder {shown(path.parent)}.")
    if path:
        check_output(path)


def save_chart(chart: Chart | None, path: Path) -> None:
    if chart is None:
        raise InputError("--plot: there is no chart of this. Leave it out.")
    check_chart_path(path)
    write_output(path, _drawn(chart, path.suffix.lower()[1:]))


def chart_url(chart: Chart | None, *, narrow: bool = False) -> str | None:
    """As an image, in which nothing can run. It is dark on a dark page."""
    if chart is None:
        return None
    drawing = _in_both_themes(_drawn(chart, "svg", narrow).decode())
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.encode()).decode()


class ChartUrls(NamedTuple):
    wide: str
    narrow: str | None = None  # Without one, a phone scrolls the wide one.


def chart_urls(chart: Chart | None) -> ChartUrls | None:
    if (wide := chart_url(chart)) is None:
        return None
    try:
        return ChartUrls(wide, chart_url(chart, narrow=True))
    except Exception:  # noqa: BLE001 - a plugin may draw anything, and has drawn it well once.
        return ChartUrls(wide)


def _in_both_themes(drawing: str) -> str:
    """Matplotlib writes each colour into a style, but for black, which fills by default."""

    def both(tag: re.Match[str]) -> str:
        return _COLOUR.sub(lambda found: f"light-dark({found[0]}, {_on_dark(found[0])})", tag[0])

    root = '<svg style="color-scheme: light dark; fill: #000000" '
    return re.sub(r"<[^>]*>", both, drawing.replace("<svg ", root, 1))


@cache
def _on_dark(colour: str) -> str:
    """The same hue, standing out from the dark page at least as far as it did from white."""
    from matplotlib.colors import to_hex, to_rgb

    if colour == "#ffffff":
        return _DARK_PAGE
    hue, lightness, saturation = rgb_to_hls(*to_rgb(colour))
    # Dark tones lie closer together to the eye, so the middle ones are lifted.
    return to_hex(hls_to_rgb(hue, 0.12 + 0.8 * (1 - lightness) ** 0.85, 0.8 * saturation))


@contextmanager
def own_style() -> Iterator[None]:
    from matplotlib import rcsetup, style

    own = _STYLE | {"axes.prop_cycle": rcsetup.cycler(color=COLOURS)}
    with _drawing, style.context(["default", own]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # A PNG shows a box there.
        yield


def _drawn(chart: Chart, form: str, narrow: bool = False) -> bytes:
    from matplotlib.figure import Figure

    from worktrial.reports.chart_labels import labels_in, spread_labels
    from worktrial.reports.narrow_charts import make_narrow

    with own_style():
        chart(figure := Figure(**FIGURE))
        if narrow:
            make_narrow(figure)
        elif labelled := list(filter(labels_in, figure.axes)):
            figure.draw_without_rendering()
            for axes in labelled:
                spread_labels(axes)
        made = (
            {"Date": None, "Creator": CHART_MAKER} if form == "svg" else {"Software": CHART_MAKER}
        )
        drawn, edges = io.BytesIO(), "tight" if narrow else None
        figure.savefig(drawn, format=form, dpi=150, metadata=made, bbox_inches=edges)
    return drawn.getvalue()


def label(name: object, most: int = 48) -> str:
    """A name from a source, fit to be drawn."""
    text = shorten(printable(" ".join(str(name).split())), most)
    text = text.replace("\ufffe", "?").replace("\uffff", "?")  # XML cannot hold them.
    return f" {text}" if text.startswith("_") else text  # A legend would leave it out.


def left_out(names: Sequence[str], why: str) -> str:
    """A line for a footnote, since a chart is passed on without the report's cautions."""
    return f"\nLeft out, {why}: {first_few([label(n, 24) for n in names])}." if names else ""


def series_style(index: int) -> dict[str, Any]:
    """Arguments for `Axes.plot` that tell many lines apart, by more than their colour."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
    }


def log_axis(axis: Any, prefix: str = "") -> None:
    """Plain labels for `axes.xaxis` or `.yaxis` on a log scale, whose own need math text."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    low, high = sorted(axis.get_view_interval())
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=tuple(steps)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: prefix + _short_number(value)))
    axis.set_minor_formatter(NullFormatter())


def _short_number(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"


def height_for(rows: int) -> float:
    return 1.6 + 0.22 * min(rows, MAX_ROWS)


def name_rows(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    axes.tick_params(axis="y", length=0)


def draw_dots(
    axes: Any,
    values: Sequence[float | None],
    intervals: Sequence[Sequence[float] | None],
    colour: str = COLOURS[0],
    shift: float = 0,
    name: str | None = None,
) -> None:
    """One row a value: a dot, and a line for its interval."""
    for row, ends in enumerate(intervals):
        if ends:
            axes.plot(ends, [row + shift] * 2, color=colour, linewidth=1.4, alpha=0.7)
    rows = [row + shift for row, value in enumerate(values) if value is not None]
    known = [value for value in values if value is not None]
    axes.plot(known, rows, "o", color=colour, markersize=4, label=name)


def footnote(figure: Any, note: str, shown: int = 0, count: int = 0) -> None:
    some = f" The first {shown} of {count:,} systems." if shown < count else ""
    figure.supxlabel(note + some, size=8.5, color=GREY)
