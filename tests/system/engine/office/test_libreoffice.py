"""Formulas that IronCalc cannot calculate, in the real LibreOffice."""

import io

import openpyxl
import pytest
from openpyxl.worksheet.formula import ArrayFormula
from support import require
from support.checks import saved, workbook
from support.workbooks import COMMON, FIRST_ROW, assert_results, judge_model, model, opened, sales

from worktrial.files import formula_plan, functions, libreoffice
from worktrial.files.xlsx import Address

pytestmark = pytest.mark.real

# IronCalc lacks these, or gets them wrong.
FOR_LIBREOFFICE = {
    'SUM(COUNTIF(A2:A5,{"east","west"}))': 3,
    'SUM(SUMIFS(B2:B5,A2:A5,{"east","west"}))': 60,
    "IFERROR(AGGREGATE(14,6,B2:B5,1),0)": 40,
    "SUMPRODUCT(1/COUNTIF(A2:A5,A2:A5))": 3,
    "SUMPRODUCT((MONTH(C2:C5)<3)*B2:B5)": 30,
    'SUMPRODUCT(--ISNUMBER(SEARCH("st",A2:A5)))': 3,
    'TEXT(2.675,"0.00")&" "&TEXT(2.5,"0")&" "&TEXT(C2,"mmm yyyy")': "2.68 3 Jan 2026",
    "INT(4.35*100)+MOD(4.35*100,1)": 435,
    "0.3-0.1-0.2": "0",
    '"x"&(0.1+0.2)': "x0.3",
    'COUNTIF(A2:A9,"<>east")': 6,
    'SUMIF(A2:A5,"east",B2)': 40,
    'LOOKUP(2,1/(A2:A5="east"),B2:B5)': 30,
    'SUM(OFFSET(B2,1,0,2))+INDIRECT("B2")+SUM(B2:INDEX(B2:B5,2))': 90,
    "SUBTOTAL(109,B2:B5)": 100,
    f"F{FIRST_ROW}*2": 6,
    "SUM(B2:B5*B2:B5)": "#VALUE!",  # It was not saved as an array formula.
}
MIXED = {
    'XLOOKUP(1,(A2:A5="east")*(B2:B5>10),B2:B5)': 30,
    'TEXT(XLOOKUP("west",A2:A5,B2:B5)/8,"0")': "3",
    'SUM(FILTER(B2:B5,ISNUMBER(SEARCH("st",A2:A5))))': 60,
    "MAX(SUMIF(A2:A5,UNIQUE(A2:A5),B2:B5))": 40,
    "INDEX(SORTBY(A2:A5,B2:B5,-1),1)": "north",
    'SUM(SEQUENCE(COUNT(B2:B5)-INT(0.29*100)+SUM(COUNTIF(A2:A5,{"east"}))+26))': 6,
    'XLOOKUP("EAST",UPPER(A:A),B:B,,0,-1)+XLOOKUP(1,(A:A="west")*1,B:B)': 50,
    'XLOOKUP("east",LOWER(A2:A5),B2:B5,,0,-1)': 30,
}


@pytest.fixture
def with_libreoffice():
    require(libreoffice.program(), "LibreOffice Calc is not installed")


def test_libreoffice_agrees_on_all_that_ironcalc_is_trusted_with(
    tmp_path, with_libreoffice, monkeypatch
):
    trusted = " ".join(functions._COMMON.values()).split()
    assert [name for name in trusted if f"{name}(" not in " ".join(COMMON)] == []
    monkeypatch.setattr(formula_plan, "suits_ironcalc", lambda *_: False)
    assert_results(tmp_path, COMMON)


def test_the_two_engines_together(tmp_path, with_libreoffice):
    assert_results(tmp_path, FOR_LIBREOFFICE | MIXED)


def test_arrays_spill_and_can_be_read_by_other_formulas(tmp_path, with_libreoffice):
    data = sales(
        F1="=_xlfn._xlws.SORT(_xlfn.UNIQUE(A2:A5))",
        G1="=SUMIF(A2:A5,_xlfn.ANCHORARRAY(F1),B2:B5)",
        H1=ArrayFormula("H1:H2", "=LEN(A4:A5)"),
        I1="=SUM(G:G)",
        I2="=Sales[[#This Row],[n]]+B:B",
    )
    book = opened(tmp_path, data)
    assert [line.split(",")[5:] for line in book.as_csv("Data").splitlines()[:4]] == [
        ["east", "40", "4", "100"],
        ["north", "40", "5", "20"],
        ["west", "20", "", ""],
        ["", "", "", ""],
    ]
    changed = book.with_typed({Address("data", (4, 1)): "south", Address("Data", (2, 2)): "50%"})
    assert [dict(changed.sheets["Data"].cells())[row, 7].text for row in (1, 2, 3, 4)] == [
        "0.5",
        "40",
        "30",
        "20",
    ]


def test_subtotals_leave_out_filtered_rows_and_sums_span_sheets(tmp_path, with_libreoffice):
    totals = [["=SUBTOTAL(9,A!A2:A5)", "=SUBTOTAL(109,A!A2:A5)", "=SUM(A:C!A2)"]]
    data = workbook(A=[["n"], [1], [2], [4], [8]], B=[[], [10]], C=[[], [100]], Totals=totals)
    book = openpyxl.load_workbook(io.BytesIO(data))
    book["A"].auto_filter.ref = "A1:A3"
    book["A"].auto_filter.add_filter_column(0, ["2"])
    book["A"].row_dimensions[2].hidden = book["A"].row_dimensions[4].hidden = True
    assert opened(tmp_path, saved(book)).as_csv("Totals") == "14,10,111\n"


def test_libreoffice_calculates_within_the_workers_caps(tmp_path):
    require(libreoffice.program(), "LibreOffice Calc is not installed")
    output = model(tax="=IFERROR(AGGREGATE(15,6,Inputs!B1:B2,1),0)*Inputs!B2")
    assert judge_model(tmp_path, output, what_if={"Inputs!B1": "20%"}).score == 1
