"""One way to read a value, in every check: its sign, its size, its unit and its precision."""

import asyncio
import csv
import io
import json
import os
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write
from support.checks import judge, judge_folder

from worktrial.core.task import Grading, Hidden, Submission
from worktrial.core.tree import Tree
from worktrial.files.columns import values_of
from worktrial.files.errors import BadFile
from worktrial.files.text import decode
from worktrial.files.values import EXACT, Style, Tolerance, read_value
from worktrial.grading.number import NumberCheck, NumberSettings, number_in
from worktrial.grading.phrases import lacking
from worktrial.grading.rows import Columns


def grouped(size, spacer=",", mark="."):
    """With four decimals, as three could be a group of thousands."""
    return f"{size:,.4f}".translate({ord(","): spacer, ord("."): mark})


def full_width(text):
    return "".join(chr(ord(c) + 0xFEE0) for c in text)


SIZES = {
    "plain": lambda size: f"{size:.4f}",
    "grouped": grouped,
    "German": lambda size: grouped(size, ".", ","),
    "French": lambda size: grouped(size, "\u202f", ",") + " €",
    "Swiss": lambda size: "CHF " + grouped(size, "'"),
    "dollars": lambda size: "$" + grouped(size),
    "code": lambda size: "USD " + grouped(size),
    "rupees": lambda size: f"₹{size:.4f}",
    "scientific": lambda size: f"{size:.11e}",
    "thousands": lambda size: f"${size / 1000:.7f}K",
    "millions": lambda size: f"{size / 10**6:.10f} million",
    "percent": lambda size: f"{size * 100:.2f}%",
    "weight": lambda size: f"{size:.4f} kg",
    "noisy": lambda size: f"{float(size) * (1 + 2e-16):.17f}",
    "full width": lambda size: full_width(f"{size:.4f}"),
}
NEGATIVES = ("-{}", "\u2212{}", "({})", "{}-")
numbers = st.integers(-(10**11), 10**11).filter(bool).map(lambda n: Decimal(n).scaleb(-4))
forms = st.tuples(st.sampled_from(list(SIZES.values())), st.sampled_from(NEGATIVES))


def written(number, form):
    return (form[1] if number < 0 else "{}").format(form[0](abs(number)))


def agree_in_columns(found, wanted, tolerance=EXACT):
    values = (values_of(pl.Series([cell]), Style()) for cell in (found, wanted))
    return bool(Columns.of("x", *values, tolerance).agree(np.array([0]), np.array([0]))[0])


@settings(max_examples=40)
@given(numbers, forms)
def test_a_number_equals_itself_and_not_its_negative_or_a_multiple(number, form):
    text = written(number, form)
    for factor in ("1", "-1", "100", "0.01", "1000", "0.001"):
        other, is_same = f"{number * Decimal(factor):f}", factor == "1"
        for pair in ((text, other), (other, text)):
            assert EXACT.accepts(*map(read_value, pair)) == is_same, pair
            assert agree_in_columns(*pair) == is_same, pair
        assert EXACT.accepts(number_in(f"The net of Q3 is {text}"), read_value(other)) == is_same
        if "%" not in text or factor != "100":  # Who looks for 12.5 finds 12.5%.
            assert (not lacking(f"Net: {text}\nand so on", [other], False)) == is_same


DATE_FORMS = (
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d-%b-%y", "%d %B %Y", "%B %d, %Y", "%a, %d %b %Y",
    "%d%b%Y", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 00:00", "%Y-%m-%dT01:00:00.000+01:00",
    "%Y年%m月%d日", "%b %d %Y 12:00 AM",
)  # fmt: skip


@given(st.dates(date(1970, 1, 1), date(2068, 1, 1)), st.sampled_from(DATE_FORMS))
def test_a_date_equals_itself_and_no_other_whatever_the_tolerance(day, form):
    text, wide = day.strftime(form), Tolerance.of(5, 0.1)
    later = date.fromordinal(day.toordinal() + 1), datetime(day.year, day.month, day.day, 0, 0, 1)
    for other in (day, *later):
        assert wide.accepts(read_value(text), read_value(str(other))) == (other is day)
        assert agree_in_columns(text, str(other), wide) == (other is day)
    assert not lacking(f"Due on {text}, at the latest", [str(day)], False)


cell_parts = st.sampled_from([*"0012345..,,--+()%$€ eK:/", "USD", "Mar", "kg", "true", "000"])


@settings(max_examples=15)
@given(
    st.lists(st.lists(cell_parts, max_size=7).map("".join).map(str.strip), min_size=60, max_size=99)
)
def test_a_column_is_read_as_its_cells_are(cells):
    cells += [f"${n}" for n in range(301)]  # So many are not read one by one.
    for style in (Style(), Style(",", "day")):
        for cell, row in zip(cells, values_of(pl.Series(cells), style).iter_rows(), strict=True):
            text, number, unit = read_value(cell, style)
            if number is None:
                assert row[:3] == (text, None, ""), cell
            elif 1e-300 < (abs(number) or 1) < 1e300:
                assert row[1:3] == (pytest.approx(float(number), rel=1e-15, abs=0), unit), cell


def table(name, *cells):
    csv.writer(text := io.StringIO()).writerows([("id", name), *enumerate(cells)])
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "wanted", "found", "is_right"),
    [
        ("x", "1234", "1.234", False),
        ("x", "1.234", "1,234", False),
        ("x", "15", "15%", False),
        ("growth_pct", "15", "15%", True),
        ("growth_pct", "15", "0.15", False),
        ("Margin %", "0.15", "15%", True),
        ("Margin %", "0.15", "0.15%", False),
        ("Margin %", "15%", "15", True),
        ("x", "$5", "5 USD", True),
        ("x", "5 CAD", "5 USD", False),
        ("x", "12 kg", "12.0 kilograms", True),
        ("x", "12 kg", "12 lb", False),
        ("price_eur", "12", "$12", False),
        ("grams", "12", "12 kg", False),
        ("x", "0", "5.551115123125783e-17", True),
        ("x", "0.3", "0.3000000000029104", True),
        ("x", "3.14159265359", "3.14159265358", False),
        ("x", "123456789012.34", "123456789012.35", False),
        ("x", "9007199254740993", "9007199254740992", False),
        ("x", "0.000000000001", "0", False),
        ("x", "14:30", "2:30 PM", True),
        ("x", "2026-03", "March 2026", True),
        ("x", "2026-03-01", "March 2026", False),
        ("x", "007", "7", False),
    ],
)
def test_cells_and_fields(tmp_path, name, wanted, found, is_right):
    for key in ("id", []):
        verdict = judge(tmp_path, "table", table(name, wanted), table(name, found), key=key)
        assert verdict.score == is_right, verdict.reason
    leaf = (
        json.dumps(wanted) if wanted == "007" or not wanted.replace(".", "").isdigit() else wanted
    )
    verdict = judge(tmp_path, "json", f'{{"{name}": {leaf}}}', json.dumps({name: found}))
    assert verdict.score == is_right or wanted == "15%", verdict.reason


def test_among_several_currencies_an_amount_needs_its_own(tmp_path):
    reference = table("price", "$5", "€5")
    for cells, score in ((("5 USD", "EUR 5"), 1), (("5", "5"), 0), (("€5", "€5"), 0.5)):
        assert judge(tmp_path, "table", reference, table("price", *cells), key="id").score == score


def test_a_tolerance_is_for_amounts_and_around_a_percentage_in_points(tmp_path):
    reference = "sku,Year,store_id,units,rate\na,2026,1000,1000,15%\n"
    for output, score in [
        ("a,2026,1000,1001,15.9%", 1),
        ("a,2025,1000,1000,15%", 0),
        ("a,2026,1001,1000,15%", 0),
        ("a,2026,1000,1000,17%", 0),
    ]:
        output = reference.partition("\n")[0] + "\n" + output  # noqa: PLW2901
        assert judge(tmp_path, "table", reference, output, key="sku", tolerance=1).score == score
    fields = '{"year": 2026, "net": 1000}', '{"year": 2025, "net": 1001}'
    assert judge(tmp_path, "json", *fields, tolerance=1).reason.endswith("2025, expected 2026")
    assert judge(tmp_path, "table", "year\n2026\n", "year\n2025\n", tolerance=1).score == 1


@pytest.mark.parametrize(
    ("text", "phrase", "is_there"),
    [
        ("Profit: -$1,181.50", "1,181.50", False),
        ("Profit: ($1,181.50)", "-1181.5", True),
        ("Acme ($1,181.50) is late", "1,181.50", True),
        ("- 20 boxes", "20", True),
        ("(1) Pay Acme", "-1", False),
        ("We owe $5K", "5", False),
        ("We owe $5K", "$5,000", True),
        ("We owe €18", "$18", False),
        ("It weighs 18kg", "18 kg", True),
        ("Up 0.15%", "0.15", False),
        ("Up 12.5%", "12.5", True),
        ("Due 2026-03-18", "18", False),
        ("Due 18 March 2026", "18", False),
        ("Due 18 March 2026", "March 2026", True),
        ("Due Mar 18, 2026 at 2pm", "due 2026-03-18", True),
        ("At 18:30, in 10-18 days, by v1.18.2", "18", False),
        ("Total 250,102,103", "102", False),
        ("Rooms 101,102", "102", True),
        ("A,18,5.5\n", "18", True),
        ("Betrag: 1.181,50 €", "1181.50", True),
        ("INV-204,INV-205", "inv-205", True),
        ("INV-204-2", "INV-204", False),
        ("Do **not** pay", "do not pay", True),
        ("net_total_usd", "net_total_usd", True),
        ("Renée", "Ren", False),
        ("合計は1,200円です", "1200", True),
    ],
)
def test_phrases(text, phrase, is_there):
    assert (not lacking(text, [phrase], ignore_case=True)) == is_there


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("The most common value is 42", 42),
        ("As of 2026-03-25 14:30, **42** m^2 are not let.", 42),
        ("<answer>42</answer>", 42),
        ("It is 42! So: 42.0", 42),
        ("minus 42", -42),
        ("4.2 million", 4_200_000),
        ("1 200", 1200),
        *((text, None) for text in ("at least 42", "42 or more", "40-42", "42+", "42 CR", "42!")),
    ],
)
def test_the_number_in_a_text(text, number):
    if number is None:
        with pytest.raises(BadFile):
            number_in(text)
    else:
        assert number_in(text).number == number


def test_a_number_is_in_points_if_the_task_says_so(project):
    write(project.root, {"output/a": "15%"})
    nothing, output = Tree.scan(project.root / "none"), Tree.scan(project.root / "output")

    def score(equals, instruction):
        settings = NumberSettings(type="number", output="a", equals=equals)
        grading = Grading(SimpleNamespace(instruction=instruction), Submission(output), *[None] * 3)
        return asyncio.run(NumberCheck(settings, Hidden(nothing, nothing)).judge(grading)).score

    assert (score(15, "The growth?"), score(15, "The growth, as a percentage?")) == (0, 1)
    assert score(15, "Give the churn percentage.") == score(15, "Churn (%)?") == 1
    assert score(15, "The fee is 5%. The total?") == 0
    assert score(0.15, "Apply each discount percentage. What share is late?") == 1
    assert score(0.15, "The percentage of late ones, as a fraction?") == 1
    assert (score("15%", "The growth?"), score(0.15, "The growth?")) == (1, 1)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *((one, "id,name\n1,Zoë 山田\n") for one in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("utf-8", "\x1b[31mred\x1b[0m"),
        *(("cp1252", f"id,x\n1,{cell}\n") for cell in ("Zoë", "£12.50", "€5", "Müller", "20°C")),
        ("cp932", "番号,名前,金額\n1,山田太郎,100\n2,佐藤花子,200\n"),
        ("gbk", "编号,姓名\n1,张三\n2,李四\n"),
        ("euc_kr", "번호,이름\n1,김철수\n"),
    ],
)
def test_encodings(encoding, text):
    assert decode(text.encode(encoding)) == text


CASES = Path(os.environ.get("WORKTRIAL_CASES", "none")) / "checks.jsonl"


@pytest.mark.skipif(not CASES.exists(), reason="needs cases with known verdicts")
def test_cases_with_a_known_verdict(tmp_path):
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    for number, case in enumerate(one for one in cases if "grader" not in one):
        for part in ("reference", "output"):
            write(tmp_path / str(number) / part, case.get(part, {}))
        verdict = judge_folder(tmp_path / str(number), case["check"].pop("type"), **case["check"])
        assert (verdict.score == 1) == case["passes"], (case, verdict)
