"""Names are hidden in any spelling, and in every place of a file."""

import io
import json
import zipfile
from itertools import product

import docx
import numpy as np
import pptx
import pypdfium2
import pytest
from PIL import Image
from pypdf import PdfWriter
from support import signed

from worktrial.core.plan import SystemRecord
from worktrial.files.anonymous.copies import write_copy
from worktrial.files.anonymous.names import Names
from worktrial.files.xlsx import read_workbook

NAMES = Names.of(
    SystemRecord(name=name, digest="", harness=harness, model=model)
    for name, harness, model in [
        ("a-team#1f", "claude-code", "anthropic/claude-sonnet-4-5-20250929"),
        ("night_owl-v2", "command", "acme/zephyr-7b-2025-01-02"),
        ("single", "model", "openai/o3"),
        ("baseline", "python", None),
    ]
)
GAPS = ("", " ", "-", "_", ".", "\xa0", "\u2011", "\u2013", "\u200b", "\uff3f", "&nbsp;", " - ")


@pytest.mark.parametrize(
    "name",
    [
        *("claude code", "night owl v 2", "a team", "claude sonnet 4 5", "zephyr 7 b", "zephyr"),
        *("sonnet 4", "open ai", "chat gpt", "gemini cli", "anthropic", "codex", "gpt 5 mini"),
    ],
)
def test_a_name_is_hidden_whole_in_any_spelling(name):
    cases = (str.lower, str.upper, str.title, lambda t: t.translate({0x61: 0x430, 0x6F: 0x3BF}))
    for gap, case in product(GAPS, cases):
        spelt = gap.join(map(case, name.split()))
        assert NAMES.hide(f"Ask ({spelt}) first.") == "Ask ([hidden]) first.", spelt


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("anthropic/claude-sonnet-4-5-20250929, Claude 3.5 Haiku", "[hidden], [hidden]"),
        ("Google Gemini 2.5 Flash and Llama 3.1 70B", "[hidden] and [hidden]"),
        ("Anthro-\npic's Claude\nCode ran", "[hidden]\n's [hidden]\n ran"),
        ("see claude.ai/code. Code is fine", "see [hidden]. Code is fine"),
        ("ClaudeReport.docx, 由Claude生成", "[hidden]Report.docx, 由[hidden]生成"),
        ("<p>Ask Cla<b>ude</b></p>", "<p>Ask [hidden]<b></b></p>"),
        ("codex,42\nClaude 12,000", "[hidden],42\n[hidden] 12,000"),
        ("night-owl-v22, NightOwlV2s, Claudes Bericht", "[hidden], [hidden], [hidden] Bericht"),
        ("ATeam3000, a-teamv2, claude-codes", "[hidden], [hidden], [hidden]"),
        ("**Claude** Code, Cl*au*de", "**[hidden]**, [hidden]**"),
        ("I am Grok, trained by Google", "I am [hidden], trained by [hidden]"),
        ("A report made with Codex on Monday", "A report made with [hidden] on Monday"),
        ("Done.\n🤖 Generated with [Claude Code](https://claude.com/claude-code)\n", "Done.\n\n"),
        ("+Co-Authored-By: Claude Opus 4.1 <noreply@anthropic.com>", "+"),
        ("Page 1 | *Written by ChatGPT* | Prepared by o3. End", "Page 1 |  |  End"),
    ],
)
def test_no_part_of_a_name_is_left_and_a_credit_leaves_no_mark(text, hidden):
    assert NAMES.hide(text) == hidden


@pytest.mark.parametrize("name", ["OpenAI", "Anthropic", "Claude", "Gemini 2.5", "GPT-5"])
@pytest.mark.parametrize(
    "figures", [" 19.99 EUR", " 2026-03-01 paid", " - 45 seats", "    12    30", " 5%", " 1,200"]
)
def test_the_works_own_figures_after_a_name_stay(name, figures):
    assert NAMES.hide(name + figures) == "[hidden]" + figures


def test_ordinary_words_stay():
    text = (
        "Run the command on the baseline model, in Python. Google it: a llama wrote a haiku in "
        "Egypt, with an open aim. Acme Ltd has a flash sale of Pro code. =O3*2, singles, encodex. "
        f"Prepared by Ada. data:image/png;base64,{'a+GPT/Codex' * 9}"
    )
    assert NAMES.hide(text) == text


def test_a_name_that_the_task_is_about_is_hidden_only_as_the_author():
    names = NAMES.for_task(["Write on Claude Monet.", "Write on Claude Monet. You are Codex."])
    text = "Claude Monet painted. I am Claude, in Claude Code or Codex."
    assert names.hide(text) == "Claude Monet painted. I am [hidden], in [hidden] or [hidden]."


def test_a_name_is_hidden_in_the_id_of_a_word_style(copy):
    document = docx.Document()
    document.add_paragraph("Text", document.styles.add_style("A Team Body", 1))
    document.save(data := io.BytesIO())
    cleaned = copy(data.getvalue())
    with zipfile.ZipFile(io.BytesIO(cleaned)) as parts:
        assert not any(b"Team" in parts.read(name) for name in parts.namelist())
    assert docx.Document(io.BytesIO(cleaned)).paragraphs[0].style.name == "_hidden_ Body"


def test_json_stays_json():
    hidden = NAMES.hide(json.dumps({"by": "Claude\xa0Code", "end": "Done.\nClaude"}))
    assert json.loads(hidden) == {"by": "[hidden]", "end": "Done.\n[hidden]"}


@pytest.fixture
def copy(tmp_path):
    def of(data, leaks=False):
        (tmp_path / "work").write_bytes(data)
        leak = write_copy(tmp_path / "work", tmp_path / "copy", NAMES)
        assert bool(leak.why) == leaks, leak
        return leak if leaks else (tmp_path / "copy").read_bytes()

    return of


def test_no_copy_has_a_name_a_tool_or_a_time(copy):
    for name, data in signed.signed_files().items():
        assert signed.telling_in(data), name
        assert signed.telling_in(copy(data)) == [], name


def test_the_rest_of_the_work_is_as_it_was(copy, tmp_path):
    document = docx.Document(io.BytesIO(copy(signed.word())))
    said = [paragraph.text for paragraph in document.paragraphs]
    assert said[1:] == ["We asked [hidden] and chose Birch.", "The code is ready.", "", ""]
    assert 'w:val="single"' in document.styles.element.xml  # Though a system has that name.
    copy(signed.workbook())
    assert next(iter(read_workbook(tmp_path / "copy", 10**7).sheets["Sheet"].table()))[0] == "42"
    deck = pptx.Presentation(io.BytesIO(copy(signed.slides())))
    assert deck.slides[0].shapes.title.text.strip() == "Results, by [hidden]"
    assert Image.open(io.BytesIO(copy(signed.jpeg()))).size == (20, 60)
    assert copy(plain := "Größe\r\n".encode("cp1252")) == plain


@pytest.mark.parametrize("turned", [0, 90])
def test_names_on_a_pdfs_page_are_painted_over_and_nothing_else(copy, turned):
    def pixels(data):
        page = pypdfium2.PdfDocument(data)[0]
        return np.asarray(page.render(scale=2.5, draw_annots=False).to_pil().convert("RGB"), int)

    before, after = pixels(signed.pdf(turned)), pixels(copy(signed.pdf(turned)))
    red, black = (lambda p: p[..., 0] - p[..., 1] > 60), (lambda p: p.max(axis=2) < 100)
    assert red(before).sum() > 1000 and red(after).sum() == 0
    assert (black(before) & black(after)).sum() > 0.7 * black(before).sum() > 300


def test_what_cannot_be_cleaned_is_told(copy):
    assert copy(signed.scan(), leaks=True).in_pages
    assert not copy(b"\x1f\x8b\0\0packed", leaks=True).in_pages
    assert "holds a file" in copy(signed.archive({"a.bin": b"\0\1\2\0"}), leaks=True).why
    writer = PdfWriter(io.BytesIO(signed.pdf()))
    writer.add_attachment("notes.txt", b"Claude")
    writer.write(attached := io.BytesIO())
    assert "attached" in copy(attached.getvalue(), leaks=True).why
    drawing = b"\1\0\0\0\xff" + "Claude Code".encode("utf-16-le") + bytes(40)
    parts = {"[Content_Types].xml": "<a/>", "word/media/a.emf": drawing}
    assert copy(signed.archive(parts), leaks=True).in_pages
