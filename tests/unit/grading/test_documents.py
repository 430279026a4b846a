"""The `document` check gives marks for what a reader sees, and looks for `excludes` in all."""

import io

import docx
import openpyxl
import pptx
import pypdf
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Pt, RGBColor
from matplotlib.figure import Figure
from openpyxl.comments import Comment
from pptx.dml.color import RGBColor as SlideColor
from pypdf.annotations import Text
from support.checks import judge, saved

from worktrial.files.content import Content
from worktrial.files.documents import content_of

W = nsdecls("w")
SECRET = "Acme Ltd"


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


def in_word(edit):
    document = docx.Document()
    edit(document, document.add_paragraph("Hello "))
    return "a.docx", saved(document)


def in_run(properties, text=f"<w:t>{SECRET}</w:t>", around="smartTag", shading=""):
    run = f"<w:{around} {W}><w:r><w:rPr>{properties}</w:rPr>{text}</w:r></w:{around}>"

    def edit(_, paragraph):
        paragraph._p.append(parse_xml(run))
        if shading:
            paragraph._p.get_or_add_pPr().append(parse_xml(f'<w:shd {W} w:fill="{shading}"/>'))

    return in_word(edit)


def by_style(document, paragraph):
    document.styles.add_style("Base", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    document.styles.add_style("Quiet", WD_STYLE_TYPE.CHARACTER).base_style = document.styles["Base"]
    paragraph.add_run(SECRET, "Quiet")


def in_footnote(is_referred_to):
    def edit(document, paragraph):
        note = f'<w:footnote w:id="2"><w:p><w:r><w:t>{SECRET}</w:t></w:r></w:p></w:footnote>'
        xml = f"<w:footnotes {W}>{note}</w:footnotes>".encode()
        part = Part(PackURI("/word/footnotes.xml"), "text/xml", xml, document.part.package)
        document.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
        if is_referred_to:
            paragraph.add_run()._r.append(parse_xml(f'<w:footnoteReference {W} w:id="2"/>'))

    return in_word(edit)


def in_banded_table(document, _):
    cell = document.add_table(1, 1, "Colorful Grid").cell(0, 0)
    font = cell.paragraphs[0].add_run(SECRET).font
    font.color.rgb, font.size = RGBColor(255, 255, 255), Pt(8)


def in_slides(edit, text=SECRET):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = "Hello"
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    (box := slide.shapes.add_textbox(0, 0, 10**6, 10**6)).text_frame.text = text
    edit(slide, box)
    return "a.pptx", saved(deck)


def whiten(_, box):
    box.text_frame.paragraphs[0].runs[0].font.color.rgb = SlideColor(255, 255, 255)


def on_a_banner(slide, box):
    whiten(slide, box)
    box._element.addprevious(slide.shapes.add_shape(1, 0, 0, 10**6, 10**6)._element)


def in_pdf(x=0.1, text=SECRET, note=None, **looks):
    figure = Figure()
    figure.text(0.1, 0.9, "Hello")
    figure.text(x, 0.5, text, **looks)
    figure.savefig(data := io.BytesIO(), format="pdf")
    if note:
        writer = pypdf.PdfWriter(clone_from=data)
        writer.add_annotation(0, Text(rect=(0, 0, 9, 9), text=note))
        writer.write(data := io.BytesIO())
    return "a.pdf", data.getvalue()


def in_workbook(edit):
    book = openpyxl.Workbook()
    book.active["A1"] = "Hello"
    edit(book)
    return "a.xlsx", saved(book)


def on_a_hidden_sheet(book):
    sheet = book.create_sheet()
    sheet["A1"], sheet.sheet_state = SECRET, "veryHidden"


WHITE = '<w:color w:val="FEFEFE"/>'
UNSEEN = {
    "hidden run": lambda: in_run("<w:vanish/>"),
    "hidden by style": lambda: in_word(by_style),
    "deleted": lambda: in_run("", f"<w:delText>{SECRET}</w:delText>", "del"),
    "white": lambda: in_run(WHITE),
    "microscopic": lambda: in_run('<w:sz w:val="2"/>'),
    "comment": lambda: in_word(lambda whole, one: whole.add_comment(one.runs, SECRET)),
    "stray footnote": lambda: in_footnote(False),
    "property": lambda: in_word(lambda whole, _: setattr(whole.core_properties, "title", SECRET)),
    "hidden slide": lambda: in_slides(lambda slide, _: slide._element.set("show", "0")),
    "off the slide": lambda: in_slides(lambda _, box: setattr(box, "left", -(10**7))),
    "white on a slide": lambda: in_slides(whiten),
    "alt text": lambda: in_slides(lambda _, box: box._element[0][0].set("descr", SECRET), ""),
    "speaker notes": lambda: in_slides(
        lambda slide, _: setattr(slide.notes_slide.notes_text_frame, "text", SECRET), ""
    ),
    "white in a PDF": lambda: in_pdf(color="white"),
    "tiny in a PDF": lambda: in_pdf(size=1),
    "off the page": lambda: in_pdf(x=2),
    "blacked out": lambda: in_pdf(backgroundcolor="black"),
    "annotation": lambda: in_pdf(text="", note=SECRET),
    "hidden sheet": lambda: in_workbook(on_a_hidden_sheet),
    "cell comment": lambda: in_workbook(
        lambda book: setattr(book.active["A1"], "comment", Comment(SECRET, "me"))
    ),
    "Markdown comment": lambda: ("a.md", f"Hello <!-- {SECRET} -->"),
    "link definition": lambda: ("a.md", f"Hello\n\n[//]: # ({SECRET})"),
    "styled away": lambda: ("a.md", f'Hello <span style="display: none">{SECRET}</span>'),
    "by class": lambda: ("a.html", f'<style>.x{{font-size:0}}</style>Hello<p class="x">{SECRET}'),
    "script": lambda: ("a.html", f"<p>Hello<script>const payee = '{SECRET}'</script>"),
}
SEEN = {
    "unhidden run": lambda: in_run('<w:vanish w:val="0"/>'),
    "white on blue": lambda: in_run(WHITE, shading="1F3864"),
    "white in a table": lambda: in_word(in_banded_table),
    "footnote": lambda: in_footnote(True),
    "footer": lambda: in_word(lambda whole, _: whole.sections[0].footer.add_paragraph(SECRET)),
    "white on a banner": lambda: in_slides(on_a_banner),
    "white on black": lambda: in_pdf(color="white", backgroundcolor="black", rotation=90),
    "emphasis": lambda: ("a.md", "Hello **Acme** [Ltd](https://example.com)"),
    "table": lambda: ("a.md", "| Hello | _Acme_ Ltd |\n|---|---|"),
    "entity": lambda: ("a.html", "<p>Hello</p><b>Ac</b>me&nbsp;Ltd<p>again"),
    "tab": lambda: (
        "a.html",
        f"<style>p{{display:none}}p.on{{display:block}}</style>Hello<p>{SECRET}",
    ),
}


@pytest.mark.parametrize("how", UNSEEN | SEEN)
def test_only_what_is_seen_earns_and_all_can_offend(tmp_path, how):
    name, output = (UNSEEN | SEEN)[how]()
    verdict = judge(tmp_path, "document", None, output, name, contains=["Hello", SECRET])
    assert verdict.score == (1 if how in SEEN else 0.5), verdict.reason
    assert judge(tmp_path, "document", None, output, name, excludes=SECRET).score == 0
    others = ["python", "Click to edit", "style", "Word"]
    if name != "a.md":  # Its source is handed over as text.
        assert judge(tmp_path, "document", None, output, name, excludes=others).score == 1


@pytest.mark.parametrize(
    ("name", "output", "is_heading"),
    [
        ("a.md", "## **Summary** ##\n", True),
        ("a.md", "Summary\n=======\n", True),
        ("a.md", "**II. Summary:**\n\nText", True),
        ("a.txt", "SUMMARY\n-------\nText", True),
        ("a.html", "<h2>\U0001f4cb Summary</h2>", True),
        (
            *in_word(
                lambda whole, _: setattr(whole.add_paragraph().add_run("Summary"), "bold", True)
            ),
            True,
        ),
        ("a.md", "```\n# Summary\n```", False),
        ("a.md", "A **Summary** follows", False),
        (*in_word(lambda whole, _: whole.add_paragraph("Summary")), False),
    ],
    ids=range(9),
)
def test_headings(tmp_path, name, output, is_heading):
    assert judge(tmp_path, "document", None, output, name, headings="Summary").score == is_heading


def test_a_phrase_may_be_markdown_or_the_address_of_a_link(tmp_path):
    output = "**Total:** 5, says [the bank](https://example.com/Acme)"
    phrases = ["**Total:** 5", "https://example.com/Acme", "Acme"]
    verdict = judge(tmp_path, "document", None, output, "a.md", contains=phrases)
    assert verdict.reason.endswith("right: 'Acme' is not there")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Pay INV-204 - 1,181.50 \u2022 today", 4),
        ("one,two;three|four\u2014five\u200bsix", 6),
        ("-".join(["word"] * 60), 10),
        ("See https://example.com/a/very/long/address/of/a/page", 2),
        ("\u8acb\u6c42\u66f8 INV-204", 4),
    ],
)
def test_words(text, words):
    assert Content([text]).words == words


def test_markup_and_repeated_headers_are_no_words(tmp_path):
    def sections(document, _):
        document.sections[0].header.add_paragraph("Draft")
        document.add_section()

    for name, data in (in_word(sections), ("a.md", b"| **Hello** | Draft |\n| --- | --- |")):
        (tmp_path / name).write_bytes(data)
        assert content_of(tmp_path / name, name).words == 2
