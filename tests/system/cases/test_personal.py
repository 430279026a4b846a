"""Personal data is found in files as people save them, and replaced so that they still work."""

import csv
import io
import json
import re
import zipfile
from unicodedata import normalize

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
from matplotlib.figure import Figure
from PIL import Image

from worktrial.contrib.cases.personal import UNREAD, Finding, Replacer, find
from worktrial.plugins import InputError
from worktrial.plugins.files import read_workbook

KEY = b"k" * 32
PEM = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----"
PERSONAL = {
    "email address": ["ann.okafor@example.com", "Müller+tag@mail.example.co.uk"],
    "phone number": ["+44 20 7946 0958", "020 7946 0958", "(415) 555-0132", "06 39 98 56 78"],
    "IBAN": ["GB82 WEST 1234 5698 7654 32", "DE89370400440532013000", "BE68 5390 0754 7034"],
    "card number": ["4111 1111 1111 1111", "5555555555554444", "3782 822463 10005"],
    "national id": ["078-05-1120", "AB 12 34 56 C"],
    "key or password": ["sk-" + "a1B2" * 8, PEM],
}
ORDINARY = """1767225600
1,234,567.89 | +1234567890.12 | +12 345 678 901,50 | +1.234.567.890 | 0.4111111111111111
2026-03-31 | 31.03.2026 | 01 02 2026 | 2026-03-31T09:30:00+01:00 | 20260331093000
INV-2026-000123 | PO 4500012345 | ORD-415-555-0132 | 000-12-3456 | 0012345678 | 10.20.30.40
978-0-306-40615-7 | 4006381333931 | GB82 WEST 1234 5698 7654 33 | 4111 1111 1111 1112
logo@2x.png
123e4567-e89b-12d3-a456-426614174000 | numpy@2.1.0 | max_tokens: 4096 | 12 050 300 4000
Customer: Acme Trading Ltd
Name: total"""


def replacer_for(*sources):
    return Replacer([one for source in sources for one in find(source)], KEY)


def rewritten(path):
    target = path.with_name(f"new{path.suffix}")
    return target, replacer_for(path).file(path, target)


def everything_in(path):
    with zipfile.ZipFile(path) as archive:
        parts = [archive.read(name).decode(errors="replace") for name in archive.namelist()]
    return "".join(parts + [re.sub("<[^>]*>", "", part) for part in parts]).lower()


@pytest.mark.parametrize(("kind", "value"), [(k, v) for k in PERSONAL for v in PERSONAL[k]])
def test_a_value_is_found_and_its_stand_in_is_of_the_same_kind(kind, value):
    text = f"Use {value} EUR, please."
    assert find(text) == [Finding(kind, value)]
    new = replacer_for(text).text(text)
    [again] = find(new)
    assert (again.kind, len(again.value)) == (kind, len(value))
    assert again.value != value
    assert new == text.replace(value, again.value)


def test_ordinary_numbers_are_left_alone():
    ids = "\n".join(str(4000123412340000 + n) for n in range(200))  # 20 pass a card's checksum.
    assert find(ORDINARY) == find(ids) == []


def test_no_two_values_share_a_stand_in_and_none_keeps_itself():
    names = [a + b + c for a in "BCDKLZ" for b in "aeiou" for c in "bcfghkpqvz"]
    ids = [f"078-05-{n:04}" for n in range(1, 1000)]
    replacer = Replacer([Finding("person's name", name) for name in names], KEY)
    new = {value: replacer.text(value) for value in names + ids}
    assert len(set(new.values())) == len(new)
    assert not [value for value in new if new[value] == value]


def test_a_value_has_one_stand_in_however_it_is_written():
    replacer = replacer_for("Employee: Ann Okafor\nPhone: 4155550132\nSSN: 078-05-1120")
    first, last = replacer.text("Ann Okafor").split()
    assert replacer.text("OKAFOR, Ann") == f"{last.upper()}, {first}"
    assert replacer.text("ann_okafor.docx") == f"{first}_{last}.docx".lower()
    assert replacer.text("ann.okafor@example.com").startswith(f"{first}.{last}@".lower())
    for forms in (
        ("4155550132", "+1 (415) 555-0132"),
        ("078051120", "078-05-1120"),
        ("4111111111111111", "4111-1111-1111-1111"),
    ):
        assert len({re.sub(r"\D", "", replacer.text(form))[-9:] for form in forms}) == 1


def test_accents_that_stand_apart_from_their_letters_hide_no_name():
    apart = normalize("NFD", whole := "Employee: Jürgen Nguyễn")
    new = replacer_for(apart).text(apart)
    assert (len(new), normalize("NFC", new)) == (len(apart), replacer_for(whole).text(whole))
    assert not re.search("rgen|Nguy", new)


def test_stand_ins_last_as_long_as_the_users_key(tmp_path, monkeypatch):
    def stand_in(home):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / home))
        return Replacer([]).text("okafor@example.com")

    assert stand_in("mine") == stand_in("mine") != stand_in("yours")
    [key] = (tmp_path / "mine/worktrial").iterdir()
    assert key.stat().st_mode & 0o077 == 0
    key.write_text("")
    with pytest.raises(InputError, match="too short to be a key"):
        stand_in("mine")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_csv_keeps_its_encoding_and_all_other_cells(tmp_path, encoding):
    text = "Löhne für März\r\n\r\nName;Role;Tel;Betrag\r\n"
    text += '"Müller; Jürgen";Manager;5550132;1.200,50\r\n'
    text += "Zoë Okafor;Senior Clerk;;5550133\r\nTotal;;;7\r\n"
    (path := tmp_path / "pay.csv").write_bytes(text.encode(encoding))
    target, left = rewritten(path)
    old, new = (
        [cell for row in csv.reader(io.StringIO(one), delimiter=";") for cell in row]
        for one in (text, target.read_bytes().decode(encoding))
    )
    changed = [a for a, b in zip(old, new, strict=True) if a != b]
    assert (changed, left) == (["Müller; Jürgen", "5550132", "Zoë Okafor"], [])


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("SKU,Name,Price\n1,Blue Widget,3", []),
        ("Customer,Due\nAcme Trading Ltd,3\nAnn Okafor,4", ["Ann Okafor"]),
        ("Employee,Ann Okafor\nDepartment,Field Sales\nCost Centre,Main Office", ["Ann Okafor"]),
        ("Name,Area\nZürich,88", []),
        ("id,Contact\n1,Ann Okafor (Sales) & Priya Raman", ["Ann Okafor", "Priya Raman"]),
        ("id,Phone\n1,4155550132.0", ["4155550132"]),
        ("id,lastName\n1,okafor\n2,山田\n3,Иванов", ["okafor", "山田", "Иванов"]),
    ],
)
def test_a_header_says_what_is_a_name(tmp_path, table, names):
    (path := tmp_path / "table.csv").write_text(table)
    assert [one.value for one in find(path)] == names
    new = rewritten(path)[0].read_text()
    assert not [name for name in names if name in new]


def test_an_everyday_word_changes_only_as_part_of_a_name(tmp_path):
    new = replacer_for("Employee: May Price").text("May Price. Price on 3 May")
    assert new.endswith(". Price on 3 May")
    assert not {"May", "Price."} & set(new.split()[:2])
    (path := tmp_path / "staff.csv").write_text("first name,month\nMay,May\n")
    assert "everyday word" in rewritten(path)[1][0]


def test_json_stays_json(tmp_path):
    data = {"fullName": "Jürgen Okafor", "note": "Hi\nJürgen", "phone": 4155550132, "sum": 12.5}
    (path := tmp_path / "data.json").write_text(
        json.dumps({**data, "pem": PEM, "password": 'a"b-cdefg'})
    )
    new = json.loads(rewritten(path)[0].read_text())
    assert [key for key in data if new[key] == data[key]] == ["sum"]
    assert new["note"] == "Hi\n" + new["fullName"].split()[0]
    assert isinstance(new["phone"], int)
    assert "MIIE" not in new["pem"]
    assert "cdefg" not in new["password"]


def test_a_workbook_still_calculates(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "pay.xlsx") as book:
        book.set_properties({"author": "Priya Raman"})
        sheet, other = book.add_worksheet("Max Okafor"), book.add_worksheet("Sums")
        sheet.write_row(0, 0, ["Employee", "Phone", "Pay", "Link"])
        sheet.write_rich_string(1, 0, "Max Oka", book.add_format({"bold": True}), "for")
        sheet.write_row(1, 1, [4155550132, 1200.5])
        sheet.write_url(1, 3, "mailto:zebedee@example.com", string="Write")
        sheet.write_comment(1, 2, "Ask Okafor", {"author": "Tomas Lindqvist"})
        sheet.set_header("&LOkafor&RPage &P")
        other.write(0, 0, "=MAX(SUMIF('Max Okafor'!A1:A3,\"Max Okafor\",'Max Okafor'!C1:C3),0)")
    target, left = rewritten(path)
    assert left == []
    assert not re.search("okafor|raman|lindqvist|zebedee|4155550132", everything_in(target))
    assert list(read_workbook(target).sheets["Sums"].every_row()) == [["1200.5"]]
    sheet = openpyxl.load_workbook(target).worksheets[0]
    assert (sheet["A2"].value, sheet["B2"].data_type) == (sheet.title, "n")
    assert sheet["D2"].hyperlink.target.startswith("mailto:")


def test_word_keeps_its_runs(tmp_path):
    document = docx.Document()
    document.core_properties.last_modified_by = "Priya Raman"
    paragraph = document.add_paragraph("Write to zebe")
    paragraph.add_run("dee@exam").bold = True
    document.add_comment(paragraph.add_run("ple.com\tOkafor"), "See 078-05-1120", "Tomas Lindqvist")
    document.sections[0].footer.paragraphs[0].text = "+44 20 7946 0958"
    cells = document.add_table(2, 1).columns[0].cells
    cells[0].text, cells[1].text = "Patient", "Ann Okafor"
    document.save(path := tmp_path / "letter.docx")
    target, left = rewritten(path)
    assert left == []
    assert not re.search("okafor|raman|lindqvist|zebedee|1120|7946 0958", everything_in(target))
    new = docx.Document(target).paragraphs[0]
    assert new.text == replacer_for(path).text(paragraph.text)
    assert [(len(run.text), run.bold) for run in new.runs[:2]] == [(13, None), (8, True)]


def test_slides_are_rewritten_and_their_pictures_are_said(tmp_path):
    Image.new("L", (9, 9)).save(picture := tmp_path / "scan.png")
    slides = pptx.Presentation()
    slide = slides.slides.add_slide(slides.slide_layouts[0])
    slide.shapes.title.text = slide.notes_slide.notes_text_frame.text = "zebedee@example.com"
    slide.shapes.add_picture(str(picture), 0, 0)
    slides.save(path := tmp_path / "talk.pptx")
    target, [why] = rewritten(path)
    assert "pictures" in why
    assert "zebedee" not in everything_in(target)
    assert "@" in pptx.Presentation(target).slides[0].shapes.title.text


def test_a_pdf_is_searched_and_said_to_be_unchanged(tmp_path):
    (figure := Figure()).text(0.1, 0.5, "zebedee@example.com")
    figure.savefig(path := tmp_path / "bill.pdf", metadata={"Author": "Priya Raman"})
    assert [one.value for one in find(path)] == ["zebedee@example.com", "Priya Raman"]
    target, left = rewritten(path)
    assert left == ["is a PDF, so it keeps what it has: email address, person's name"]
    assert target.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["scan.png", "old.xls", "broken.docx", "broken.xlsx"])
def test_what_cannot_be_read_is_said_and_copied(tmp_path, name):
    Image.effect_noise((50, 50), 50).save(path := tmp_path / name, "PNG")
    [finding] = find(path)
    target, left = rewritten(path)
    assert (finding.kind, left) == (UNREAD, [finding.value])
    assert target.read_bytes() == path.read_bytes()


def test_a_files_name_is_searched(tmp_path):
    (path := tmp_path / "ssn_078-05-1120.txt").write_text("Nothing here.")
    assert find(path) == [Finding("national id", "078-05-1120")]
    assert "1120" not in replacer_for(path).text(path.name)
