"""The `workbook` check, and how a workbook is read, on files that real libraries wrote."""

import datetime
import io
import re

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.worksheet.formula import ArrayFormula
from support.checks import judge, part_of, saved, with_part, workbook
from support.workbooks import INPUTS, judge_model, model

from worktrial.core.errors import Fault, SettingError
from worktrial.files.xlsx import read_workbook

SHEET = "xl/worksheets/sheet1.xml"


def commented(data):
    book = openpyxl.load_workbook(io.BytesIO(data))
    book.active["A1"].comment = Comment("Check this", "me")
    book.active["Z1"], book.active["Z1"].number_format = "=10^9", "yyyy-mm-dd"
    return saved(book)


@pytest.mark.parametrize(
    ("output", "settings", "score", "reason"),
    [
        (model(gross="=Inputs!B2*(1+Inputs!B1)"), {"formulas": True}, 1, "all 2 cells right"),
        (model(tax=20), {}, 1, ""),
        (model(tax=20), {"formulas": True}, 0.5, "Summary!B1: a typed value"),
        (model(tax="=ROUND(20.1,0)"), {"formulas": True}, 0.5, "a typed value"),
        (model(tax="=20+0*Inputs!B1"), {"formulas": True}, 0.5, "B1: its formula gives the same"),
        (model(tax="=MIN(Inputs!B2/10,20)"), {"formulas": True}, 1, ""),
        (model(tax="=0.1*Inputs!B2"), {"what_if": {"Inputs!B1": "0.2"}}, 0, "20, expected 40 with"),
        (model(), {"what_if": {"Inputs!B1": "0.2"}}, 1, ""),
        (model(gross="=B1/0"), {}, 0.5, "Summary!B2: '#DIV/0!', expected 220"),
        (model(gross="=B2"), {}, 0.5, "Summary!B2"),
        (workbook(Summary=[["Tax", 20], ["Gross", 220], ["Or", 221]]), {}, 2 / 3, "B3 should be"),
        (workbook(Sheet1=[["Tax", 20], ["Gross", 220]]), {}, 0, "no sheet 'Summary'"),
        (with_part(model(), "xl/styles.xml", None), {}, 1, ""),
        (model(gross="=SUMPRODUCT(Inputs!B1:B2*1)+19.9"), {}, 1, ""),
        (model(tax=ArrayFormula("B1:B2", "={20;220}"), gross=None), {}, 1, ""),
        (commented(model()), {}, 1, ""),
        (model()[:900], {}, 0, "is not an xlsx workbook"),
        (with_part(model(), SHEET, [b"<a><b></a>"]), {}, 0, "cannot be read as an xlsx"),
    ],
    ids=range(18),
)
def test_workbook(tmp_path, output, settings, score, reason):
    verdict = judge_model(tmp_path, output, **settings)
    assert verdict.score == pytest.approx(score), verdict.reason
    assert reason in verdict.reason


def with_saved(book, formula, value):
    written, sheet = f"{formula[1:]}</f>".encode(), part_of(book, SHEET)
    changed = re.sub(
        re.escape(written) + rb"<v\s*(/>|></v>)", written + b"<v>%d</v>" % value, sheet
    )
    assert changed != sheet
    return with_part(book, SHEET, [changed])


@pytest.mark.parametrize("formula", ["=B1*2", "=NEWER(B1)", "=SUMPRODUCT(B1:B1)"])
def test_an_outputs_saved_value_is_never_believed(tmp_path, formula):
    assert judge_model(tmp_path, with_saved(model(gross=formula), formula, 220)).score == 0.5


def test_a_references_stale_value_does_not_beat_its_formula(tmp_path):
    stale = with_saved(model(), "=B1+Inputs!B2", 999)
    for kind in ("workbook", "table"):
        assert judge(tmp_path / kind, kind, stale, model(), "a.xlsx").score == 1


def test_a_formula_that_no_engine_knows_hides_no_wrong_answer(tmp_path):
    beyond = "=SUM(GROUPBY(Inputs!A1:A2,Inputs!B1:B2,SUM))"
    with pytest.raises(Fault, match="GROUPBY"):
        judge_model(tmp_path, model(gross=beyond))
    assert judge_model(tmp_path, model(tax=21, gross=beyond)).score == 0
    elsewhere = workbook(Summary=[["Tax", 20, beyond], ["Gross", 221]], Inputs=INPUTS)
    assert judge_model(tmp_path, elsewhere).score == 0.5


def edited(data, edit):
    edit(book := openpyxl.load_workbook(io.BytesIO(data)))
    return saved(book)


HIDING = {
    "very hidden": lambda book: setattr(book["Summary"], "sheet_state", "veryHidden"),
    "hidden": lambda book: setattr(book["Summary"], "sheet_state", "hidden"),
    "row": lambda book: setattr(book["Summary"].row_dimensions[2], "hidden", True),
    "flat row": lambda book: setattr(book["Summary"].row_dimensions[2], "height", 0.5),
    "column": lambda book: setattr(book["Summary"].column_dimensions["B"], "hidden", True),
    "format": lambda book: setattr(book["Summary"]["B2"], "number_format", ";;;"),
}
RESULT = workbook(Notes=[["See the summary"]], Summary=[["id", "n"], ["a", 1]])


@pytest.mark.parametrize("kind", ["workbook", "table"])
@pytest.mark.parametrize("how", HIDING)
def test_what_a_workbook_hides_earns_nothing(tmp_path, kind, how):
    settings = {"cells": "Summary!B2"} if kind == "workbook" else {"key": "id"}
    assert (
        judge(tmp_path, kind, RESULT, edited(RESULT, HIDING[how]), "a.xlsx", **settings).score == 0
    )


def test_what_is_a_click_away_or_hidden_in_the_reference_too_counts(tmp_path):
    def filtered(book):
        book["Summary"].auto_filter.ref = "A1:B2"
        book["Summary"].auto_filter.add_filter_column(0, ["b"])
        HIDING["row"](book)

    for edit in (filtered, lambda book: book["Summary"].row_dimensions.group(2, 2, hidden=True)):
        assert judge(tmp_path, "workbook", RESULT, edited(RESULT, edit), "a.xlsx").score == 1
    hidden = edited(RESULT, HIDING["hidden"])
    assert judge(tmp_path, "workbook", hidden, hidden, "a.xlsx", cells="Summary").score == 1
    without = workbook(Notes=[["See the summary"]])
    assert judge(tmp_path, "workbook", hidden, without, "a.xlsx").score == 1


def test_workbook_cells_are_compared_as_values(tmp_path):
    reference = workbook(A=[[0.3, 0, 1234.5, datetime.date(2026, 3, 25), "Paid", True, -20, 1234]])
    right = [0.1 + 0.2, 0.3 - 0.1 - 0.2, "1,234.50", "25-Mar-26", "PAID", "true", "(20.00)", 1234]
    wrong = [0.3001, 1e-5, "1.2345", "26-Mar-26", "Unpaid", 1, "20.00", "1.234"]
    for row, score in ((right, 1), (wrong, 0)):
        assert judge(tmp_path, "workbook", reference, workbook(A=[row]), "a.xlsx").score == score


def as_csv(folder, rows, merges=(), columns=(), formats=None):
    def merge(book):
        for cells in merges:
            book.active.merge_cells(cells)

    (folder / "a.xlsx").write_bytes(edited(workbook(formats, A=rows), merge))
    return read_workbook(folder / "a.xlsx", 10**7).as_csv("A", columns).splitlines()


GROUPED = [["Sales"], ["id", "Q1", None, "Q2"], [None, "plan", "real", "plan", "cost"], [*"a1234"]]


@pytest.mark.parametrize(
    ("rows", "merges", "columns", "lines"),
    [
        ([["id", "n"], [], ["a", 1]], ["A1:A2", "B1:B2"], [], ["", "id,n", "a,1"]),
        ([["id", "n"], [None, "(kg)"], ["a", 1]], ["A1:A2"], [], ["", "id,n (kg)", "a,1"]),
        (GROUPED, ["A1:E1", "A2:A3", "B2:C2", "D2:E2"], [], ["id,Q1 plan,real,Q2 plan,cost"]),
        (GROUPED, ["A2:A3", "B2:C2", "D2:E2"], ["q1_real"], ["id,Q1 plan,Q1 real,Q2 plan,cost"]),
        ([["id", "n"], ["a", 1], [None, 2]], ["A2:A3"], [], ["id,n", "a,1", "a,2"]),
        ([["id", "n"], ["a", 1], [], ["b", 2]], ["A2:A3", "B2:B3"], [], ["a,1", ",", "b,2"]),
    ],
)
def test_merged_cells(tmp_path, rows, merges, columns, lines):
    assert "\n".join(lines) in "\n".join(as_csv(tmp_path, rows, merges, columns))


def test_values_keep_their_place_and_their_meaning(tmp_path):
    moment = datetime.datetime(2026, 3, 1, 7, 59, 59, 990_000)
    row = [None, 501, 1234567890123456, moment, datetime.timedelta(hours=26), "#N/A", " a ", False]
    assert as_csv(tmp_path, [[], row], formats={"B": "00000"}) == [
        ",,,,,,,",
        ",00501,1234567890123456,2026-03-01 08:00:00,26:00:00,#N/A,a,FALSE",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cells": "Sumary!B1"}, "no sheet 'Sumary'"),
        ({"cells": "B1-B2"}, "should look like"),
        ({"cells": "F9"}, "all empty"),
        ({"what_if": {"Inputs!C1": "3"}}, "changes none"),
    ],
)
def test_a_workbook_check_that_could_not_work_is_refused(tmp_path, settings, message):
    with pytest.raises(SettingError, match=message):
        judge_model(tmp_path, model(), **settings)
