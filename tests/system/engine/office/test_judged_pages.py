"""Pages, slides and sheets reach a judge as images, drawn by the real LibreOffice."""

import asyncio
import base64
import io

import docx
import openpyxl
import pptx
import pytest
from openpyxl.chart import BarChart, Reference
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE
from support import require, write
from support.checks import part_of, saved, with_part, workbook
from support.judging import GREEN, bars_in, chart_png, finds, hand_in, sent
from support.model_server import MODELS

from worktrial.files import libreoffice
from worktrial.files.errors import BadFile
from worktrial.grading import views

pytestmark = pytest.mark.real


@pytest.fixture(autouse=True)
def with_libreoffice():
    require(libreoffice.program(), "LibreOffice is not installed")


def book(anchor="H5", rows=0):
    """Its figures are on a hidden sheet, so only the chart shows them."""
    made = openpyxl.Workbook()
    made.active.title, data = "Summary", made.create_sheet("Data")
    for value in (1, 3, 2):
        data.append([value])
    data.sheet_state = "hidden"
    for number in range(rows + 1):
        made.active.append([f"Sales {number}" if rows else "Sales"])
    chart = BarChart()
    chart.add_data(Reference(data, 1, 1, 1, 3))
    chart.series[0].graphicalProperties.solidFill = bytes(GREEN).hex()
    chart.legend, chart.y_axis.scaling.min, chart.varyColors = None, 0, False
    if anchor:
        made.active.add_chart(chart, anchor)
    else:
        made.create_chartsheet("Chart").add_chart(chart)
    return saved(made)


def deck():
    made, data = pptx.Presentation(), CategoryChartData()
    data.categories = ["a", "b", "c"]
    data.add_series("Sales", (1, 3, 2))
    shapes = made.slides.add_slide(made.slide_layouts[6]).shapes
    chart = shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 0, 8000000, 6000000, data).chart
    chart.value_axis.minimum_scale, chart.plots[0].vary_by_categories = 0, False
    chart.series[0].format.fill.solid()
    chart.series[0].format.fill.fore_color.rgb = RGBColor(*GREEN)
    return saved(made)


def memo(text="See the chart."):
    made = docx.Document()
    made.add_paragraph(text)
    made.add_picture(io.BytesIO(chart_png()))
    return saved(made)


def view(folder, name, content):
    return asyncio.run(views.view_of(write(folder, {name: content}) / name, name, 40))


def bars(picture):
    return bars_in(Image.open(io.BytesIO(base64.b64decode(picture.base64))))


@pytest.mark.parametrize(
    ("name", "make", "label"),
    [("a.xlsx", book, "sheet Summary"), ("a.pptx", deck, "slide 1"), ("a.docx", memo, "page 1")],
)
def test_a_chart_that_no_text_shows_reaches_all_four_apis(project, server, name, make, label):
    server.follow(finds((True, "[image] three green bars")))
    panel = [server.settings(model) | {"api": api} for api, model in MODELS.items()]
    [row] = project.run(hand_in(project, name, make()), judge=panel)
    assert (row["score"], row["misquotes"]) == (1, 0)
    assert len({path for path, _, _ in server.requests}) == 4
    for message, images in map(sent, server.requests):
        assert "3" not in message["submission"] and "not_shown" not in message
        assert {key: bars_in(image) for key, image in images.items()} == {
            f"the submission, {label}": [1, 3, 2]
        }


def test_a_chart_sheet_is_drawn(tmp_path):
    drawn = {one.label: bars(one) for one in view(tmp_path, "a.xlsx", book(None)).images}
    assert drawn == {"sheet Summary": [], "sheet Chart": [1, 3, 2]}


def test_a_long_sheet_keeps_its_chart_legible_and_says_what_has_no_image(tmp_path):
    seen = view(tmp_path, "a.xlsx", book(rows=3000))
    assert bars(seen.images[0]) == [1, 3, 2] and len(seen.images) == 6
    assert "Sales 3000" in seen.text and "sheet Summary after part 6 of" in seen.gaps[0]


def test_a_value_that_libreoffice_cannot_draw_is_named(tmp_path):
    rows = [["a", 7, '=_xlfn.XLOOKUP("a",A1:A2,B1:B2)*6', "=NOSUCH(1)"], ["b", 8]]
    seen = view(tmp_path, "a.xlsx", workbook(Sums=rows))
    assert "42" in seen.text and "cannot calculate in sheet Sums" in seen.gaps[0]


def test_a_picture_that_is_only_linked_is_not_drawn(tmp_path, monkeypatch):
    """Not even if it lies where LibreOffice's sandbox can read it, as under /usr."""
    write(tmp_path, {"shown/chart.png": chart_png()})
    monkeypatch.setattr(libreoffice, "_SYSTEM", (*libreoffice._SYSTEM, str(tmp_path / "shown")))
    whole, links = memo(), "word/_rels/document.xml.rels"
    target = f'"{(tmp_path / "shown/chart.png").as_uri()}" TargetMode="External"'.encode()
    linked = with_part(whole, links, [part_of(whole, links).replace(b'"media/image1.png"', target)])
    body = part_of(whole, "word/document.xml").replace(b"r:embed", b"r:link")
    write(tmp_path, {"a.docx": with_part(linked, "word/document.xml", [body])})
    assert [bars(one) for one in views._read(tmp_path / "a.docx", "a.docx", 9).images] == [[]]


def test_a_file_that_libreoffice_alone_cannot_open_is_its_makers_fault(tmp_path):
    write(tmp_path, {"a.docx": with_part(memo(), "[Content_Types].xml", [b"<"])})
    with pytest.raises(BadFile, match="cannot be opened by LibreOffice"):
        views._read(tmp_path / "a.docx", "a.docx", 9)


@pytest.mark.parametrize("absent", ["program", "_bubblewrap"])
def test_without_libreoffice_or_its_sandbox_there_is_text_alone(tmp_path, monkeypatch, absent):
    monkeypatch.setattr(libreoffice, absent, lambda: None)
    write(tmp_path, {"a.docx": memo(), "b.docx": memo(""), "c.docx": saved(docx.Document())})
    worded, picture, empty = (views._read(tmp_path / f"{n}.docx", "a.docx", 9) for n in "abc")
    assert (worded.text, picture.text) == ("See the chart.", "")
    assert worded.gaps == picture.gaps and "needs LibreOffice and bubblewrap" in worded.gaps[0]
    assert empty == views.View("", gaps=[])
