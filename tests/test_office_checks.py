"""The checks of workbooks, documents and pictures, on files that real libraries wrote."""

import io

import docx
import openpyxl
import pptx
import pytest
from check_support import judge, part_of, saved, with_part, workbook
from docx.oxml import OxmlElement
from matplotlib.figure import Figure
from openpyxl.comments import Comment
from openpyxl.worksheet.formula import ArrayFormula
from PIL import Image

from worktrial.core.errors import SettingError

SHEET = "xl/worksheets/sheet1.xml"
INPUTS = [["Rate", 0.1], ["Net", 200]]


def model(tax="=Inputs!B1*Inputs!B2", gross="=B1+Inputs!B2"):
    return workbook(Summary=[["Tax", tax], ["Gross", gross]], Inputs=INPUTS)


def commented(data):
    book = openpyxl.load_workbook(io.BytesIO(data))
    book.active["A1"].comment = Comment("Check this", "me")
    book.active["Z1"], book.active["Z1"].number_format = "=10^9", "yyyy-mm-dd"
    return saved(book)


def judge_model(folder, output, **settings):
    return judge(folder, "workbook", model(), output, "a.xlsx", **{"cells": "B1:B3"} | settings)


@pytest.mark.parametrize(
    ("output", "settings", "score", "reason"),
    [
        (model(gross="=Inputs!B2*(1+Inputs!B1)"), {"formulas": True}, 1, "all 2 cells right"),
        (model(tax=20), {}, 1, ""),
        (model(tax=20), {"formulas": True}, 0.5, "Summary!B1: a typed value"),
        (model(tax="=ROUND(20.1,0)"), {"formulas": True}, 0.5, "a typed value"),
        (model(tax="=0.1*Inputs!B2"), {"what_if": {"Inputs!B1": "0.2"}}, 0, "20, expected 40 with"),
        (model(), {"what_if": {"Inputs!B1": "0.2"}}, 1, ""),
        (model(gross="=B1/0"), {}, 0.5, "Summary!B2: '#DIV/0!', expected 220"),
        (model(gross="=B2"), {}, 0.5, "Summary!B2"),
        (workbook(Summary=[["Tax", 20], ["Gross", 220], ["Or", 221]]), {}, 2 / 3, "B3 should be"),
        (workbook(Sheet1=[["Tax", 20], ["Gross", 220]]), {}, 0, "no sheet 'Summary'"),
        (with_part(model(), "xl/styles.xml", None), {}, 1, ""),
        (model(gross="=SUMPRODUCT(ABS(Inputs!B1:B2))+19.9"), {}, 1, ""),
        (model(tax=ArrayFormula("B1:B2", "={20;220}"), gross=None), {}, 1, ""),
        (commented(model()), {}, 1, ""),
        (model()[:900], {}, 0, "is not an xlsx workbook"),
        (with_part(model(), SHEET, [b"<a><b></a>"]), {}, 0, "cannot be read as an xlsx"),
    ],
    ids=range(16),
)
def test_workbook(tmp_path, output, settings, score, reason):
    verdict = judge_model(tmp_path, output, **settings)
    assert verdict.score == pytest.approx(score), verdict.reason
    assert reason in verdict.reason


@pytest.mark.parametrize(("formula", "score"), [("=B1*2", 0.5), ("=NEWER(B1)", 1)])
def test_a_saved_value_counts_only_where_the_formula_cannot_be_worked_out(tmp_path, formula, score):
    book, written = model(gross=formula), f"{formula[1:]}</f>".encode()
    sheet = part_of(book, SHEET)
    with_value = sheet.replace(written + b"<v></v>", written + b"<v>220</v>")
    with_value = with_value.replace(written + b"<v/>", written + b"<v>220</v>")
    assert with_value != sheet
    assert judge_model(tmp_path, with_part(book, SHEET, [with_value])).score == score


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


def word(heading, sentence):
    document = docx.Document()
    document.add_heading(heading)
    paragraph = document.add_table(1, 1).cell(0, 0).paragraphs[0]
    for piece in (sentence[:7], sentence[7:]):  # Word splits text wherever it was edited.
        run = paragraph.add_run(piece)._r
    run.addprevious(tracked := OxmlElement("w:ins"))
    tracked.append(run)
    return saved(document)


def slides(heading, sentence):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = heading, sentence
    return saved(deck)


def pdf(heading, sentence):
    figure = Figure()
    figure.text(0.1, 0.9, heading)
    figure.text(0.1, 0.5, sentence)
    figure.savefig(data := io.BytesIO(), format="pdf")
    return data.getvalue()


@pytest.mark.parametrize(("name", "make"), [("a.docx", word), ("a.pptx", slides), ("a.pdf", pdf)])
def test_document(tmp_path, name, make):
    def verdict(output, **more):
        settings = {"contains": ["INV-204", "1181.50"], "headings": "Findings"}
        return judge(tmp_path, "document", None, output, name, **settings | more)

    right = make("1. FINDINGS", "Pay INV-204: 1,181.50.")
    assert verdict(right).score == 1
    wrong = verdict(make("Notes", "Pay INV-204: 118.00. No findings."))
    assert wrong.score == pytest.approx(1 / 3)
    assert "'1181.50' is not there; no heading is 'Findings'" in wrong.reason
    assert verdict(right, excludes="pay").score == 3 / 4
    assert verdict(right, max_words=1).score < 0.05
    assert verdict(right[: len(right) // 2]).score == 0
    assert verdict("INV-204 1181.50").score == 0


def test_a_reference_gives_a_document_its_phrases(tmp_path):
    reference, output = word("Findings", "Pay INV-204"), word("Findings", "Pay INV-205")
    assert judge(tmp_path, "document", reference, output, "a.docx").score == 0.5


def picture(width, size=(20, 10), ink="black", mode="RGB", kind="PNG"):
    image = Image.new("RGB", size, "white")
    image.paste(ink, (0, 0, width, 2))
    return saved(image.convert(mode), format=kind)


@pytest.mark.parametrize(
    ("output", "settings", "score", "reason"),
    [
        (picture(10, mode="L", kind="BMP"), {}, 1, ""),
        (picture(10, ink="#030303"), {"tolerance": 3}, 1, ""),
        (picture(0), {}, 0, "for a blank picture"),
        (picture(5), {}, 0.5, "first at x 5, y 0: #ffffff, expected #000000"),
        (picture(9), {"may_differ": 0.01}, 1, ""),
        (picture(10, size=(10, 20)), {}, 0, "is 10 x 20 pixels, expected 20 x 10"),
        (picture(10)[:60], {}, 0, "not a whole PNG"),
        (picture(10, kind="EPS"), {}, 0, "not a whole PNG"),
    ],
    ids=range(8),
)
def test_image(tmp_path, output, settings, score, reason):
    verdict = judge(tmp_path, "image", picture(10), output, **settings)
    assert verdict.score == pytest.approx(score), verdict.reason
    assert reason in verdict.reason
