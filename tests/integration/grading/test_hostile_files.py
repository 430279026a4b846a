"""Submissions that are made to exhaust their reader score 0, with a reason, and harm nothing."""

import asyncio
import io
import os
import signal
import struct
import zlib
from functools import partial

import docx
import pytest
from PIL import Image
from support.checks import judge, saved, with_part, workbook

from worktrial.core.errors import Fault
from worktrial.grading import worker
from worktrial.grading.outputs import BadOutput

SHEET = "xl/worksheets/sheet1.xml"
SMALL = workbook(Sheet=[["id", "n"], ["a", 1]])
OPEN = b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
CLOSE = b"</sheetData></worksheet>"


def assert_zero(verdict, reason):
    assert verdict.score == 0
    assert reason in verdict.reason


def test_a_decompression_bomb(tmp_path):
    padding = [b" " * 2**20] * 200
    bomb = with_part(SMALL, SHEET, [OPEN, *padding, CLOSE])
    for kind in ("table", "workbook"):
        assert_zero(judge(tmp_path, kind, SMALL, bomb, "a.xlsx"), "unpacks to 2")
    memo = with_part(saved(docx.Document()), "word/document.xml", padding)
    assert_zero(judge(tmp_path, "document", None, memo, "a.docx", contains="x"), "unpacks to")

    # One that lies about its size.
    honest = struct.pack("<I", len(OPEN + CLOSE) + 200 * 2**20)
    liar = bomb.replace(honest, struct.pack("<I", 1000))
    assert liar != bomb
    assert_zero(judge(tmp_path, "table", SMALL, liar, "a.xlsx"), "cannot be read")


def test_a_million_rows(tmp_path):
    rows = [b"<row><c><v>1</v></c><c><v>2</v></c></row>" * 1000] * 1000
    long = with_part(SMALL, SHEET, [OPEN, *rows, CLOSE])
    for kind in ("table", "workbook"):
        assert_zero(judge(tmp_path, kind, SMALL, long, "a.xlsx"), "and at most")
    as_text = "id,n\n" + "a,1\n" * 1_000_000
    assert judge(tmp_path, "table", "id,n\na,1", as_text, key="id").score < 1e-5


def test_one_cell_in_the_far_corner(tmp_path):
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    output = with_part(SMALL, SHEET, [OPEN, far, CLOSE])
    assert_zero(judge(tmp_path, "table", SMALL, output, "a.xlsx"), "as far out as row 1,048,576")


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ('<f t="array" ref="A1:XFD1048576">1</f>', "array formulas that fill"),
        ('<f t="array" ref="A1:Z1000000">1</f>', "array formulas that fill"),
        ("<f>" + "(" * 5000 + "1" + ")" * 5000 + "</f>", "nested too deeply"),
    ],
    ids=range(3),
)
def test_a_formula_that_asks_for_too_much(tmp_path, formula, reason):
    cell = f'<row r="1"><c r="A1">{formula}</c></row>'.encode()
    output = with_part(SMALL, SHEET, [OPEN, cell, CLOSE])
    assert_zero(judge(tmp_path, "workbook", SMALL, output, "a.xlsx"), reason)


def test_a_row_that_claims_a_huge_number(tmp_path):
    far = b'<row r="1000000000000"><c><v>1</v></c></row>'
    output = with_part(SMALL, SHEET, [OPEN, far, CLOSE])
    assert_zero(judge(tmp_path, "table", SMALL, output, "a.xlsx"), "has a row past 1,048,576")


def test_entities_that_multiply(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    doctype = f'<!DOCTYPE w [<!ENTITY e0 "ha">{entities}]>'.encode()
    cell = b'<row><c t="inlineStr"><is><t>&e9;</t></is></c></row>'
    output = with_part(SMALL, SHEET, [doctype, OPEN, cell, CLOSE])
    assert_zero(judge(tmp_path, "table", SMALL, output, "a.xlsx"), "cannot be read")


@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_deeply_nested_json(tmp_path, opening):
    assert_zero(judge(tmp_path, "json", "[1]", opening * 500_000), "nested too deeply")


def test_a_picture_that_claims_a_billion_pixels(tmp_path):
    Image.new("L", (1, 1)).save(data := io.BytesIO(), "PNG")
    small = data.getvalue()
    header = b"IHDR" + struct.pack(">II", 40_000, 40_000) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    assert_zero(judge(tmp_path, "image", small, huge), "pixels")


def test_a_pattern_that_takes_forever_ends_at_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "MAX_SECONDS", 0.2)
    slow = judge(tmp_path, "text", None, "a" * 60 + "!", pattern="^(a+)+$")
    assert_zero(slow, "takes more than 0.2 seconds")
    assert judge(tmp_path, "text", None, "aa", pattern="^(a+)+$").score == 1


def test_the_worker_is_another_process_with_capped_memory_and_no_keys(monkeypatch):
    def call(function, argument):
        return asyncio.run(worker.capped("a", function, argument))

    with pytest.raises(BadOutput, match="of memory to read"):
        call(bytearray, 3 * 2**30)
    with pytest.raises(BadOutput, match="crashes its reader"):
        call(signal.raise_signal, signal.SIGSEGV)
    # Killed from outside, or with a bug of its own, it says nothing about the submission.
    for function, argument in ((signal.raise_signal, signal.SIGKILL), (int, "x")):
        with pytest.raises(Fault):
            call(function, argument)
    monkeypatch.setenv("MY_KEY", "secret")
    with pytest.raises(Fault):
        call(signal.raise_signal, signal.SIGKILL)
    assert call(partial(os.getenv, "MY_KEY"), "unset") == "unset"
