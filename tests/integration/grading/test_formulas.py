"""Formulas as agents write them, with no saved values, come out as they do in a spreadsheet."""

import datetime
import io

import openpyxl
import pytest
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table
from support import require
from support.checks import part_of, saved, with_part, workbook

from worktrial.files import formula_plan, functions, libreoffice
from worktrial.files.errors import BadFile, CannotRead
from worktrial.files.xlsx import Address, read_workbook

SHEET = "xl/worksheets/sheet1.xml"
SALES = [
    ["region", "n", "day"],
    ["east", 10, datetime.date(2026, 1, 31)],
    ["west", 20, datetime.date(2026, 2, 3)],
    ["east", 30, datetime.date(2026, 3, 1)],
    ["north", 40, datetime.date(2026, 4, 1)],
]
FIRST_ROW = 11

# Every function that IronCalc is trusted with is here, and both engines must give these values.
COMMON = {
    "ABS(-2)+SQRT(4)+POWER(2,3)+SIGN(-3)-2^2": 7,
    "EXP(LN(2))+LOG(8,2)+LOG10(100)+SIN(PI()/2)+COS(0)+TAN(0)": 9,
    "ROUND(2.675,2)+ROUND(-2.5,0)+ROUND(1.005*1000,-1)": 1009.68,
    "ROUNDUP(0.1+0.2,1)+ROUNDDOWN(4.35*100,0)": 435.3,
    'IF(AND(0.1+0.2=0.3,OR(B3<1,NOT(FALSE())),TRUE()),"y","n")': "y",
    'IFERROR(1/0,"x")&IFNA(NA(),"y")&CHOOSE(2,"a","b")': "xyb",
    'IFS(B2>50,"a",TRUE,"b")&SWITCH(B2,10,"c","d")': "bc",
    "ISNUMBER(B2)+ISBLANK(Z9)+ISTEXT(A2)+ISERROR(1/0)+ISNA(1)": 4,
    'LEFT(A2,2)&RIGHT(A2)&MID(A2,2,2)&LEN(A2)&UPPER("a")&LOWER("B")': "eatas4Ab",
    'CONCATENATE(TRIM(" a   b "),SUBSTITUTE(A2,"e","E"),B2)&CONCAT(A2:A3)': "a bEast10eastwest",
    'TEXTJOIN("-",TRUE,A2:A7)': "east-west-east-north",
    'HYPERLINK("#A1","top")': "top",
    "SUM(B:B)+AVERAGE(B2:B9)+MIN(B2:B5)+MAX(B2:B5,7)+MEDIAN(B2:B5)+PRODUCT(B2:B3)": 400,
    "COUNT(A1:C5)&COUNTA(A1:C9)&COUNTBLANK(A1:A9)&ROWS(A1:C5)&COLUMNS(A1:C5)": "815453",
    "ROW(B3)*COLUMN()": 18,
    "LARGE(B2:B5,2)+SMALL(B2:B5,1)+RANK(B3,B2:B5)+RANK.EQ(B3,B2:B5,1)": 45,
    "VAR(B2:B5)+VAR.S(B2:B5)+VARP(B2:B5)+VAR.P(B2:B5)": 1750 / 3,
    "STDEV(B2:B5)*STDEV.S(B2:B5)+STDEVP(B2:B5)*STDEV.P(B2:B5)": 875 / 3,
    'COUNTIF(A2:A5,"E*")&COUNTIF(B2:B5,">"&B2)&COUNTIFS(A2:A5,"east",B2:B5,"<=10")': "231",
    'SUMIF(A:A,"east",B:B)+SUMIFS(B2:B5,A2:A5,"<>west",C2:C5,">="&DATE(2026,2,1))': 110,
    'AVERAGEIF(A2:A5,"east",B2:B5)+AVERAGEIFS(B2:B5,A2:A5,"east")': 40,
    'MAXIFS(B2:B5,A2:A5,"east")-_xlfn.MINIFS(B2:B5,A2:A5,"east")': 20,
    'VLOOKUP("WEST",A2:B5,2,FALSE)+HLOOKUP("n",A1:C5,4,0)+MATCH(25,B2:B5)': 52,
    'INDEX(B2:B5,MATCH("north",A2:A5,0))+SUM(INDEX(B2:C5,0,1))': 140,
    'SUMPRODUCT((A2:A5="east")*B2:B5)+SUMPRODUCT(--(B2:B5>15),B2:B5)': 130,
    "YEAR(C2)&MONTH(EDATE(C2,1))&DAY(EOMONTH(C2,1))&WEEKDAY(C2,2)&DAYS(C3,C2)": "202622863",
    "IF(TODAY()>DATE(2000,14,35),1,0)": 1,
    "PMT(0.01,12,-1000)-IPMT(0.01,3,12,-1000)-PPMT(0.01,3,12,-1000)+SLN(100,10,9)": 10,
    "FV(0.05,2,-10)+PV(0.25,1,-10)+NPV(1,B2:B3)+NPER(0,-10,100)": 48.5,
    "CUMPRINC(0.1,2,210,1,2,0)+CUMIPMT(0.1,2,210,1,2,0)": -242,
    "ROUND(IRR(D2:D3),6)": 0.1,
    "SUM(Sales[n])+SUM(Sales[[#Data],[n]])+COUNTA(Sales[#Headers])+rate*2": 223,
    "SUM(Sales[[#Data],n],Data:Data!B2)": 110,
    'VLOOKUP("west",A:B,2,0)+SUMPRODUCT((A:A="east")*1)+ROWS(A:A)+INDEX(B:B,999)': 1_048_598,
    '"3"+4+Z9+B2%': 7.1,
    "NEWER(B2)": "#NAME?",
    'IFERROR(WEBSERVICE("x"),"kept in")': "kept in",
    "SUM(B2:B5": "#NAME?",
    "[1]Other!A1": "#REF!",
}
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
MODERN = {
    '_xlfn.XLOOKUP("west",A2:A5,B2:B5)': 20,
    'XLOOKUP("south",Sales[region],Sales[n],"none")': "none",
    'XLOOKUP("east",A2:A5,B2:B5,,0,-1)+XMATCH("west",A2:A5)': 32,
    'SUM(_xlfn._xlws.FILTER(B2:B5,(A2:A5="east")*(B2:B5>5)))': 40,
    "COUNTA(_xlfn.UNIQUE(A2:A5))+SUM(SEQUENCE(3))+SUM(TAKE(SORT(B2:B5,1,-1),2))": 79,
    "_xlfn.LET(_xlpm.x,B2,_xlpm.y,_xlpm.x+1,_xlpm.x*_xlpm.y)": 110,
    "SUM(MAP(B2:B5,LAMBDA(x,x*2)))+double(4)": 208,
    'TEXTBEFORE("a-b","-")': "a",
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


@pytest.fixture
def without_libreoffice(monkeypatch):
    monkeypatch.setattr(libreoffice, "program", lambda: None)


def opened(folder, data, **how):
    (path := folder / "book.xlsx").write_bytes(data)
    return read_workbook(path, 10**7, **how)


def sales(**cells):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Data=SALES)))
    book.active.add_table(Table(displayName="Sales", ref="A1:C5"))
    book.defined_names["rate"] = DefinedName("rate", attr_text="Data!$B$2")
    book.defined_names["double"] = DefinedName(
        "double", attr_text="_xlfn.LAMBDA(_xlpm.x,_xlpm.x*2)"
    )
    for address, content in {"D2": -100, "D3": 110, **cells}.items():
        book.active[address] = content
    return saved(book)


def assert_results(folder, expected):
    formulas = {f"F{row}": f"={formula}" for row, formula in enumerate(expected, FIRST_ROW)}
    sheet = dict(opened(folder, sales(**formulas)).sheets["Data"].cells())
    found = {}
    for row, (formula, value) in enumerate(expected.items(), FIRST_ROW):
        cell = sheet[row, 6]
        is_number = cell.is_number and not isinstance(value, str)
        found[formula] = pytest.approx(float(cell.text)) if is_number else cell.unknown or cell.text
    assert found == expected


def test_ironcalc_alone_calculates_common_and_modern_formulas(tmp_path, without_libreoffice):
    assert_results(tmp_path, COMMON | MODERN)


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


def test_a_whole_column_reaches_to_the_end_of_a_spill(tmp_path, without_libreoffice):
    book = opened(tmp_path, workbook(Sheet=[["=SEQUENCE(100)", "=MAX(A:A)", "=MAX(D:D)"]]))
    changed = book.with_typed({Address("Sheet", (500, 4)): "7"})
    assert changed.as_csv("Sheet").startswith("1,100,7,")


def test_formulas_that_are_filled_down_or_shared(tmp_path, without_libreoffice):
    rows = [[n, f"=SUM($A$1:A{n})", f"='Q{n} data'!A1+A{n}", f"=A{n}+46000"] for n in (1, 2, 3)]
    others = {f"Q{n} data": [[10 * n]] for n in (1, 2, 3)}
    data = workbook({"D": "d-mmm-yy"}, Sheet=rows, **others)
    sheet = part_of(data, SHEET).replace(b"<f>A1+46", b'<f t="shared" ref="D1:D2" si="0">A1+46')
    data = with_part(data, SHEET, [sheet.replace(b"<f>A2+46000</f>", b'<f t="shared" si="0"/>')])
    lines = ["1,1,11,2025-12-10", "2,3,22,2025-12-11", "3,6,33,2025-12-12"]
    assert opened(tmp_path, data).as_csv("Sheet").split() == lines


def test_what_cannot_be_calculated_is_unknown_and_so_is_what_reads_it(
    tmp_path, without_libreoffice
):
    rows = [
        ["id", "n", "note"],
        ["a", "=1+1", "=INT(B2)"],
        ["b", "=B2*2", "=IFERROR(SUM(C1:C2),0)"],
    ]
    book = opened(tmp_path, workbook(Sheet=rows, Other=[["=Sheet!B3"]], Third=[["=Sheet!C3"]]))
    assert [place for place, cell in book.sheets["Sheet"].cells() if cell.unknown] == [
        (2, 3),
        (3, 3),
    ]
    assert book.as_csv("Other") == "4\n"
    assert book.as_csv("Sheet", ["ID", "n"]).split() == ["id,n,note", "a,2,", "b,4,"]
    for name, columns in (("Sheet", ["note"]), ("Sheet", []), ("Third", [])):
        with pytest.raises(CannotRead, match="needs LibreOffice"):
            book.as_csv(name, columns)


def with_saved(formula, value):
    data = workbook(Sheet=[[5, f"={formula}", "=B1+1"]])
    start, _, rest = part_of(data, SHEET).partition(b"</f>")
    rest = rest[rest.index(b"</c>") :]
    return with_part(data, SHEET, [start, f"</f><v>{value}</v>".encode(), rest])


@pytest.mark.parametrize(
    ("formula", "in_output", "in_reference"),
    [
        ("A1*2", "5,10,11", "5,10,11"),
        ("MYMACRO(A1)", "5,#NAME?,#NAME?", "5,99,100"),
        ("[1]Rates!A1", "5,#REF!,#REF!", "5,99,100"),
    ],
)
def test_a_saved_value_stands_only_in_a_reference_where_nothing_could_calculate_it(
    tmp_path, without_libreoffice, formula, in_output, in_reference
):
    data = with_saved(formula, 99)
    assert opened(tmp_path, data).as_csv("Sheet").strip() == in_output
    assert opened(tmp_path, data, trusted=True).as_csv("Sheet").strip() == in_reference


def test_libreoffice_failing_is_the_files_fault_only_if_it_works_otherwise(tmp_path, monkeypatch):
    fake = tmp_path / "program/soffice"
    fake.parent.mkdir()
    monkeypatch.setattr(libreoffice, "program", lambda: str(fake))
    only_the_control = 'case "$*" in *control*) mkdir out; : > out/control.xlsx;; *) exit 1;; esac'
    for script, error in (("exit 1", CannotRead), (only_the_control, BadFile)):
        fake.write_text(f"#!/bin/sh\n{script}\n")
        fake.chmod(0o755)
        with pytest.raises(error, match="LibreOffice"):
            opened(tmp_path, with_saved("INT(A1)", 5)).as_csv("Sheet")
