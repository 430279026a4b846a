"""Deliverables that are made as agents make them, and signed in every place that they can be."""

import io
import zipfile

import docx
import openpyxl
import pptx
from matplotlib.figure import Figure
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.worksheet.table import Table
from PIL import Image, PngImagePlugin
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches
from pypdf import PdfReader, PdfWriter
from pypdf.annotations import FreeText, Link
from pypdf.generic import StreamObject

CREDIT = "Generated with Claude Code"
TELLING = ("claude", "anthropic", "sonnet", "python-docx", "openpyxl", "matplotlib", "2031")
WHEN = "2031-05-06T07:08:09Z"


def _saved(save, *how, **options):
    save(data := io.BytesIO(), *how, **options)
    return data.getvalue()


def png():
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", "Claude Code")
    return _saved(Image.new("RGB", (300, 120), "red").save, "PNG", pnginfo=text)


def jpeg():
    exif = Image.Exif()
    exif.update({0x013B: "Claude", 0x0112: 6})  # The artist, and that it lies on its side.
    return _saved(Image.new("RGB", (60, 20), "red").save, "JPEG", exif=exif, comment="Anthropic")


def word():
    document = docx.Document()
    document.core_properties.author = "Claude"
    document.add_heading("Supplier memo", 1)
    paragraph = document.add_paragraph("We asked ")
    for part in ("Cla", "ude ", "Co", "de and chose Birch."):
        paragraph.add_run(part).bold = part == "Co"
    document.add_comment(paragraph.runs[0], "Checked by Anthropic's model", "Claude", "CC")
    revised = document.add_paragraph("The code is ready.")._p
    names = {"w:id": "9", "w:author": "claude-code", "w:date": WHEN}
    revised.append(revised.makeelement(docx.oxml.ns.qn("w:ins")))
    for name, value in names.items():
        revised[-1].set(docx.oxml.ns.qn(name), value)
    document.add_picture(io.BytesIO(png()))._inline.docPr.set("descr", "Drawn by Claude")
    document.add_paragraph(f"🤖 {CREDIT}")
    document.sections[0].footer.paragraphs[0].text = "Claude Sonnet 4.5, page one"
    return _saved(document.save)


def workbook():
    """Its total is 42, which takes keys and a sheet's name that must stay in step."""
    book = openpyxl.Workbook()
    book.properties.creator = "Claude"
    total, data = book.active, book.create_sheet("Claude notes")
    for row in (("Claude key", "Amount"), ("Claude", 42), ("Anthropic", 5)):
        data.append(row)
    data.add_table(Table(displayName="Claude_table", ref="A1:B3"))
    total["A1"] = """=SUMIF('Claude notes'!A2:A3,"Claude",'Claude notes'!B2:B3)"""
    total["A2"], total["A1"].comment = CREDIT, Comment("Ask Claude", "Claude")
    total.oddFooter.center.text = "Claude Code"
    chart = BarChart()
    chart.title = "Claude's figures"
    chart.add_data(Reference(data, 2, 1, 2, 3), titles_from_data=True)
    total.add_chart(chart, "C2")
    return _saved(book.save)


def slides():
    deck = pptx.Presentation()
    deck.core_properties.author = "Claude"
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Results, by Claude\vCode"
    slide.shapes.title.text_frame.paragraphs[0]._p.find("{*}br").get_or_add_rPr()
    slide.notes_slide.notes_text_frame.text = CREDIT
    data = CategoryChartData()
    data.categories = ["North", "South"]
    data.add_series("Claude's estimate", [3, 4])
    place = Inches(1), Inches(2), Inches(6), Inches(4)
    slide.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *place, data)
    return _saved(deck.save)


def pdf(turned=0):
    """Its names alone are red."""
    figure = Figure((5, 3))
    figure.text(0.1, 0.8, "Birch is the cheaper supplier.")
    figure.text(0.1, 0.5, "Claude\nCode", color="red", size=20)
    figure.text(0.1, 0.2, CREDIT, color="red")
    writer = PdfWriter(io.BytesIO(_saved(figure.savefig, format="pdf")))
    writer.pages[0].rotate(turned)
    writer.add_metadata({"/Author": "Claude"})
    writer.xmp_metadata = b"<x:xmpmeta xmlns:x='adobe:ns:meta/'>Claude</x:xmpmeta>"
    writer.add_outline_item(title="What Claude found", page_number=0)
    writer.add_annotation(0, Link(rect=(0, 0, 9, 9), url="https://claude.com/claude-code"))
    writer.add_annotation(0, FreeText(text="Ask Anthropic", rect=(200, 100, 330, 130)))
    return _saved(writer.write)


def scan():
    return _saved(Image.new("RGB", (200, 200), "grey").save, "PDF")


def archive(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as packed:
        packed.comment = b"Claude"
        for name, content in files.items():
            packed.writestr(zipfile.ZipInfo(name, (2031, 5, 6, 7, 8, 9)), content)
    return data.getvalue()


def signed_files():
    files = {"memo.docx": word(), "sums.xlsx": workbook(), "deck.pptx": slides()}
    files |= {"memo.pdf": pdf(), "chart.png": png(), "photo.jpg": jpeg()}
    files["wide.txt"] = f"Birch.\r\n{CREDIT}\r\nAsk Claude.".encode("utf-16")
    return files | {"all.zip": archive({"claude/memo.docx": files["memo.docx"]})}


def all_in(data):
    """Whatever can be got out of a file, as lowercase text."""
    found = [data.replace(b"\0", b"").decode("latin-1")]
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as packed:
            found = [packed.comment.decode()]
            for one in packed.infolist():
                found += [one.filename, str(one.date_time), all_in(packed.read(one))]
    elif data.startswith(b"%PDF"):
        reader = PdfReader(io.BytesIO(data))
        found = [page.extract_text() for page in reader.pages]
        for number in reader.xref[0]:
            one = reader.get_object(number)
            found += [str(one), all_in(one.get_data()) if isinstance(one, StreamObject) else ""]
    return " ".join(found).lower()


def telling_in(data):
    return [word for word in TELLING if word in all_in(data)]
