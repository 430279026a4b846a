"""Formulas as agents write them, with no saved values, come out as they do in a spreadsheet."""

import pytest
from support.checks import part_of, with_part, workbook
from support.workbooks import COMMON, assert_results, opened

from worktrial.files import libreoffice
from worktrial.files.errors import BadFile, CannotRead
from worktrial.files.xlsx import Address

SHEET = "xl/worksheets/sheet1.xml"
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


@pytest.fixture
def without_libreoffice(monkeypatch):
    monkeypatch.setattr(libreoffice, "program", lambda: None)


def test_ironcalc_alone_calculates_common_and_modern_formulas(tmp_path, without_libreoffice):
    assert_results(tmp_path, COMMON | MODERN)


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
