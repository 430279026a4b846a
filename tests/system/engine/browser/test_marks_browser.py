"""The marks that Chromium shows on deliverables, from one real run."""

import datetime
import io

import docx
import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from playwright.sync_api import expect
from support import Project, command, require, write
from support.browser import chromium, viewing, visiting
from support.checks import saved, workbook
from support.viewer import picture

from worktrial.files import libreoffice

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("browser")]

HEADER = ["id", "day", "net"]
RIGHT = [[f"INV-{n}", datetime.date(2026, 3, 12 + n), 100 * n + 0.25] for n in range(1, 9)]
WRONG = [[key, day, 999.5 if key == "INV-5" else net] for key, day, net in RIGHT]
LONG = [[f"K{n}", "2026-03-13", n + 0.5] for n in range(1, 6001)]
MODEL = [["Net", 200], ["Tax", "=B1*0.1"], ["Gross", "=B1+B2"]]
ODD_NAMES = ["two\nlines.txt", "ends\n", "a%0Ab?#&+ \\.txt", "a\ttab.txt", "größe €.txt"]


def csv(rows, separator=",", header=HEADER):
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows])


def table(**more):
    return {"type": "table", "key": "id", **more}


def charted():
    book = openpyxl.load_workbook(io.BytesIO(workbook(Data=[["a", 1], ["b", 2]])))
    chart = BarChart()
    chart.add_data(Reference(book.active, min_col=2, min_row=1, max_row=2))
    book.active.add_chart(chart, "D2")
    return saved(book)


def illustrated():
    document = docx.Document()
    document.add_paragraph("Sales rose.")
    document.add_paragraph("This is a draft.")
    document.add_picture(io.BytesIO(picture()))
    document.save(data := io.BytesIO())
    return data.getvalue()


# By the file's name: its reference, what the agent leaves, and its checks.
CASES = {
    "title.csv": (csv(RIGHT), "Open invoices\n\n" + csv(WRONG), [table()]),
    "dates.csv": (csv(RIGHT), csv([k, f"{d:%d.%m.%Y}", n] for k, d, n in WRONG), [table()]),
    "commas.csv": (csv(RIGHT), csv(WRONG, ";").replace(".", ","), [table()]),
    "near.csv": (csv(RIGHT), csv([k, d, n + 0.125] for k, d, n in WRONG), [table(tolerance=0.2)]),
    "columns.csv": (csv(RIGHT), csv([k, "soon", n] for k, _, n in WRONG), [table(columns="net")]),
    "renamed.xlsx": (
        workbook(Open=[HEADER, *RIGHT]),
        workbook(Tabelle1=[["Open invoices"], HEADER, *WRONG]),
        [table()],
    ),
    "sheets.xlsx": (
        workbook(Open=[HEADER, *RIGHT], Paid=[HEADER, *RIGHT]),
        workbook(Paid=[HEADER, *RIGHT[:-1]], Open=[HEADER, *WRONG]),
        [table(sheet="Open", name="open"), table(sheet="Paid", name="paid")],
    ),
    "ordered.csv": (csv(RIGHT), csv(RIGHT[::-1]), [table(ordered=True, weight=5)]),
    "typed.xlsx": (
        workbook(Model=MODEL),
        workbook(Model=[MODEL[0], ["Tax", 20], MODEL[2]]),
        [{"type": "workbook", "formulas": True}],
    ),
    "long.csv": (csv(LONG), csv(LONG).replace(",5500.5", ",1.5"), [table()]),
    "right.csv": (csv(RIGHT), csv(RIGHT[::-1], ";"), [table()]),
    "sums.json": ('{"a": 1, "b": [2, 3]}', '{"b": [2, 4],\n "a": 1}', [{"type": "json"}]),
    "note.txt": ("one\ntwo\nthree\nfour\n", "\none\nthree\nfive\n", [{"type": "text"}]),
    "logo.png": (picture(), picture(box=(40, 40, 120, 90)), [{"type": "image"}]),
    "memo.docx": (
        None,
        illustrated(),
        [{"type": "document", "contains": "rose", "excludes": "draft"}],
    ),
    "chart.xlsx": (None, charted(), []),
    **{name: (None, f"inside {n}", []) for n, name in enumerate(ODD_NAMES)},
}


@pytest.fixture(scope="module")
def visit(tmp_path_factory, bubblewrap):
    project = Project(tmp_path_factory.mktemp("marks"))
    files = {f"reference/{name}": right for name, (right, _, _) in CASES.items()}
    checks = [{"output": name} | check for name, case in CASES.items() for check in case[2]]
    project.task(files=files | {"reference/answer.txt": None}, checks=checks)
    write(project.root / "agent", {f"work/{n}": case[1] for n, case in enumerate(CASES.values())})
    copies = (f"cp $WORKTRIAL_AGENT/work/{n} 'output/{name}'" for n, name in enumerate(CASES))
    (row,) = project.run(command("; ".join(copies), files="agent"))
    with (
        chromium() as browser,
        viewing(project, project.out) as address,
        visiting(browser, address) as page,
    ):
        page.goto(url := f"/trial/{row['trial']}/files")
        opened = page.locator(".bar h2").inner_text()

        def open_file(name):
            page.goto(f"{url}?file={name}")
            return page

        open_file.first = opened
        yield open_file


def marked(page, side):
    """Each marked cell's row, column and text, as the page labels them."""
    return page.locator(f"mark.{side}").evaluate_all(
        """marks => marks.map(mark => {
          const cell = mark.closest("td"), heads = cell.closest("table").tHead?.rows[0].cells;
          const row = cell.parentElement.cells[0].lastChild.textContent.trim();
          return [row, heads?.[cell.cellIndex].textContent ?? null, mark.textContent];
        })"""
    )


@pytest.mark.parametrize(
    ("name", "own", "theirs"),
    [
        ("title.csv", ["8", "3", "999.5"], ["6", "3", "500.25"]),
        ("dates.csv", ["6", "3", "999.5"], ["6", "3", "500.25"]),
        ("commas.csv", ["6", "3", "999,5"], ["6", "3", "500.25"]),
        ("near.csv", ["6", "3", "999.625"], ["6", "3", "500.25"]),
        ("columns.csv", ["6", "3", "999.5"], ["6", "3", "500.25"]),
        ("renamed.xlsx", ["7", "C", "999.5"], ["6", "C", "500.25"]),
        ("typed.xlsx", ["2", "B", "20"], ["2", "B", "20"]),
        ("long.csv", ["5501", "3", "1.5"], ["5501", "3", "5500.5"]),
        ("sums.json", ["1", None, "4"], ["1", None, "3"]),
    ],
)
def test_the_one_wrong_cell_is_marked_and_nothing_else(visit, name, own, theirs):
    page = visit(name)
    assert (marked(page, "left"), marked(page, "right")) == ([own], [theirs])
    assert page.locator(".at-fault, .lacking").count() == 0
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator(".marks a").click()
    expect(page.locator("mark.left")).to_be_in_viewport()
    page.set_viewport_size({"width": 1280, "height": 720})


def test_the_file_is_drawn_as_it_is_and_a_far_row_in_its_context(visit):
    assert "Open invoices" in visit("title.csv").locator(".left tbody tr").first.inner_text()
    shown = visit("long.csv").locator(".excerpt.left").inner_text()
    assert all(part in shown for part in ("id", "K5499", "K5501", "5,491 rows not shown"))
    assert "not a live formula" in visit("typed.xlsx").locator(".excerpt.left").inner_text()


def test_two_checks_on_two_sheets_both_show(visit):
    page = visit("sheets.xlsx")
    assert marked(page, "left") == [["6", "C", "999.5"]]
    assert page.locator(".marking p > b").all_inner_texts() == ["open", "paid"]
    (missing,) = page.locator(".excerpt.left").nth(1).locator(".lacking").all_inner_texts()
    assert "Missing: INV-8, 2026-03-20, 800.25" in missing
    assert "INV-8" in page.locator(".right .at-fault").inner_text()


def test_it_opens_on_the_file_that_lost_most_whose_rows_are_out_of_order(visit):
    assert visit.first == "ordered.csv"
    page = visit("ordered.csv")
    assert page.locator(".left .at-fault", has_text="out of order").count() == 7
    listed = page.get_by_role("navigation", name="Files")
    assert "lost 0.2" in listed.get_by_title("ordered.csv").inner_text()
    assert "lost under 0.01" in listed.get_by_title("long.csv").inner_text()
    assert "lost" not in listed.get_by_title("right.csv").inner_text()
    assert visit("right.csv").locator("mark, .at-fault, .lacking, .marking").count() == 0


def test_lines_and_pixels_are_marked(visit):
    page = visit("note.txt")
    assert marked(page, "left") == [["4", None, "five"]]
    assert "three" in page.locator(".lacking:has-text('Missing: two') + tr").inner_text()
    page = visit("logo.png")
    shown, frame = (page.locator(f".boxed {part}").first.bounding_box() for part in ("img", "rect"))
    middle = (frame["y"] + frame["height"] / 2 - shown["y"]) / shown["height"]
    assert middle == pytest.approx(86 / 200, abs=0.01)


@pytest.mark.parametrize("name", ["memo.docx", "chart.xlsx"])
def test_charts_and_pictures_are_drawn(visit, name):
    require(libreoffice.program(), "needs LibreOffice")
    page = visit(name)
    expect(page.frame_locator("iframe").get_by_role("img").first).to_be_visible()
    assert marked(page, "left") == [["2", None, "This is a draft."]] * (name == "memo.docx")


def test_a_file_with_an_odd_name_opens_and_downloads(visit):
    page, opened = visit("right.csv"), set()
    for position in range(len(ODD_NAMES)):
        page.locator(".list a", has_text="8 bytes").nth(position).click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        opened.add(shown := page.locator("pre.output").inner_text())
        assert download.value.path().read_text() == shown
    assert len(opened) == len(ODD_NAMES)
