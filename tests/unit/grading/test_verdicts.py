"""Deliverables as agents and people write them get the verdict that a fair reader would give."""

import contextlib
import json
import random
import sqlite3

import docx
import numpy as np
import pptx
import pytest
from PIL import Image
from support import write
from support.checks import judge, judge_folder, saved, workbook

from worktrial.grading.phrases import forbidden, lacking


@pytest.mark.parametrize(
    ("text", "phrase", "is_there"),
    [
        ("In 2025-2026", "2026", True),
        ("By Q3-2026", "Q3", True),
        ("INV-2025-2026", "INV-2025", False),
        ("At 14:30-15:00", "14:30", True),
        ("At 10.0.0.1:8080", "10.0.0.1", True),
        ("Scored 85/100", "85", True),
        ("Due 3/18", "18", False),
        ("2026-03-16\u20132026-03-18", "18 March 2026", True),
        ("ISO 27001:2022", "ISO 27001", True),
        ("On March 18th", "March 18", True),
        ("On May 5, 12 people came", "12", True),
        ("A $500 T-shirt order", "$500", True),
        ("A $500 M&A fee", "$500", True),
        ("Python 3.1", "Python 3.10", False),
        ("v3.1", "v3.10", False),
    ],
)
def test_values_that_stand_close_together(text, phrase, is_there):
    assert (not lacking(text, [phrase], ignore_case=True)) == is_there


@pytest.mark.parametrize(
    ("text", "phrase", "is_told"),
    [
        ("Balance: ($1,181.50)", "$1,181.50", True),
        ("Her pay (85,000)", "85,000", True),
        ("Her pay is $85K", "85,000", True),
        ("Balance 20", "-20", False),
        ("Balance (net) -20", "20", False),
    ],
)
def test_brackets_hide_no_excluded_figure(text, phrase, is_told):
    assert bool(forbidden(text, [phrase], ignore_case=True)) == is_told


@pytest.mark.parametrize(
    ("text", "score"),
    [
        *((text, 1) for text in (r"\boxed{42}", "42 in March 2026", "Total (2025): 42")),
        *((text, 0) for text in ("42 M", "42 Tsd.", "42‰", "2025 or 42", "42 per cent")),
    ],
)
def test_words_around_a_number(tmp_path, text, score):
    assert judge(tmp_path, "number", None, text, equals=42).score == score


@pytest.mark.parametrize(
    ("name", "wanted", "found", "score"),
    [
        ("sku", "12E3", "12000", 0),
        ("part_no", "5K", "5000", 0),
        ("version", "1.10", "1.1", 0),
        ("store_id", "12", "12.0", 1),
        ("size", "5 kg", "5 lb", 0),
        ("price_kwh", "0.25", "$0.25", 1),
        ("month", "2026-03", "Mar-26", 1),
        ("month", "2026-03", "03/2026", 1),
        ("x", "NaN", "nan", 1),
    ],
)
def test_cells_and_keys(tmp_path, name, wanted, found, score):
    reference, output = (f"n,{name}\na,{cell}\n" for cell in (wanted, found))
    for key in ("n", name, []):
        assert judge(tmp_path, "table", reference, output, key=key).score == score


@pytest.mark.parametrize(
    ("name", "number"),
    [("year_of_birth", 1990), ("customer", 1001), ("date", 20260325), ("years", 2026)],
)
def test_a_tolerance_is_for_amounts_in_every_check(tmp_path, name, number):
    makers = {
        "table": lambda label, net: f"{name},net\n{label},{net}\n",
        "json": lambda label, net: json.dumps({name: label, "net": net}),
        "workbook": lambda label, net: workbook(S=[[name, "net"], [label, net]]),
    }
    for kind, make in makers.items():
        for output, is_right in ((make(number, 2001), True), (make(number + 1, 2000), False)):
            verdict = judge(tmp_path, kind, make(number, 2000), output, relative_tolerance=0.01)
            assert (verdict.score == 1) == is_right, (kind, verdict.reason)


@pytest.mark.parametrize(
    ("more", "is_right"),
    [
        (",11\n", True),
        ("All,11\n", True),
        ("All,12\n", False),
        ("c,11\n", False),
        (",,,checked\n", True),
        ("\nAssumptions\nTax,0.2\n", True),
        ("\nc,7\n", False),
    ],
)
def test_what_stands_around_a_table(tmp_path, more, is_right):
    output = "id,n,,\na,5\nb,6\n" + more
    verdict = judge(tmp_path, "table", "id,n\na,5\nb,6\n", output, key="id")
    assert (verdict.score == 1) == is_right, verdict.reason


def against_csv(folder, reference, output):
    write(folder, {"reference/r.csv": reference, "output/a.xlsx": output})
    return judge_folder(folder, "table", output="a.xlsx", reference="r.csv", key="id").score


@pytest.mark.parametrize(
    ("name", "wanted", "number", "shown_as", "score"),
    [
        ("growth_pct", "12.5", 0.125, "0.0%", 1),
        ("growth_pct", "12.5", 12.5, "0.0%", 0),
        ("growth_pct", "12.5", 12.5, '0.0"%"', 1),
        ("net", "$12.50", 12.5, "[$¥-411]#,##0", 0),
        ("net", "$1.234", 1.234, '"$"0.000', 1),
        ("net", "€12.50", 12.5, "[$-409]0.00", 1),
    ],
)
def test_a_format_gives_a_number_its_unit(tmp_path, name, wanted, number, shown_as, score):
    output = workbook({"B": shown_as}, S=[["id", name], ["a", number]])
    assert against_csv(tmp_path, f"id,{name}\na,{wanted}\n", output) == score


def test_formats_in_other_checks(tmp_path):
    shares = workbook({"B": "0%"}, S=[["id", "growth_pct"], ["a", 1.5]])
    assert judge(tmp_path, "table", shares, shares, "a.xlsx", key="id").score == 1
    assert judge(tmp_path, "document", None, shares, "a.xlsx", contains=["150%"]).score == 1
    dollars, yen, bare = (workbook({"A": f"{sign}0.00"}, S=[[5]]) for sign in ('"$"', "¥", ""))
    assert [judge(tmp_path, "workbook", dollars, one).score for one in (yen, bare)] == [0, 1]


def test_a_sheet_that_is_named_as_the_result_is_read(tmp_path):
    output = workbook(Sales=[["id", "n"], ["a", 1]], Corrected=[["id", "n"], ["a", 2]])
    assert [against_csv(tmp_path, f"id,n\na,{n}\n", output) for n in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    ("wanted", "found", "is_right"),
    [
        ([1234.5, 2500], ["1.234,50", "2.500"], True),
        ([1234.5, 2.5], ["1.234,50", "2.500"], False),
        (["2026-03-25", "2026-03-04"], ["25/03/2026", "04/03/2026"], True),
        ({"up_pct": [12.5, 0.5]}, {"up_pct": ["12.5%", "0.5%"]}, True),
        ({"up_pct": [12.5, 0.5]}, {"up_pct": ["12.5%", "50%"]}, False),
        ({"total": "12.50"}, {"total": 12.5}, True),
        ({"numpy": "1.20"}, {"numpy": "1.2"}, False),
        ({"total": 6, "count": 3}, {"total": 6, "count": 3, "average": 2}, True),
        ({"bob_total": 6}, {"bob_total": 6, "carol_total": 2}, False),
    ],
)
def test_json_is_read_as_a_whole(tmp_path, wanted, found, is_right):
    verdict = judge(tmp_path, "json", json.dumps(wanted), json.dumps(found))
    assert (verdict.score == 1) == is_right, verdict.reason


def test_unordered_percentages_are_paired_within_points(tmp_path):
    wanted = [f"{n / 10}%" for n in range(300)]
    found = random.Random(0).sample([f"{n / 10 + 0.04:.2f}%" for n in range(1, 300)], 299)
    files = json.dumps(wanted), json.dumps(found)
    assert judge(tmp_path, "json", *files, unordered=True, tolerance=0.05).score == 299 / 300


def database(*row):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (name, amount, note)")
        connection.execute("INSERT INTO t VALUES (?, ?, ?)", row)
        connection.commit()
        return connection.serialize()


def test_what_sql_tells_apart_is_wrong(tmp_path):
    rows = [("a", "1.50", None), (" a", 1.5, None), ("a", "$1.50", None), ("a", 1.5, "NULL")]
    scores = [judge(tmp_path, "sqlite", database("a", 1.5, None), database(*r)).score for r in rows]
    assert scores == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("yes", "no", "score"), [("True", "False", 1), ("1", "", 0), ("1", "?", 0)]
)
def test_labels_of_a_metric(tmp_path, yes, no, score):
    files = "id,y\na,1\nb,0\n", f"id,y\na,{yes}\nb,{no}\n"
    how = {"key": "id", "column": "y", "metric": "f1", "threshold": 0.9}
    assert judge(tmp_path, "metric", *files, **how).score == score


@pytest.mark.parametrize("text", ["[[1.5, 2], [3, 4]]", "[[1.5 2. ]\n [3.  4. ]]\n"])
def test_an_array_in_brackets(tmp_path, text):
    assert judge(tmp_path, "array", "1.5,2\n3,4\n", text).score == 1


def test_a_separator_at_each_lines_end_is_no_column(tmp_path):
    assert judge(tmp_path, "array", "1.5,2,\n3,4,\n", "1.5,2\n3,4\n").score == 1


@pytest.mark.parametrize(("dates", "score"), [("25/03 02/01", 1), ("03/25 02/01", 0.5)])
def test_a_workbooks_other_dates_show_which_part_is_the_day(tmp_path, dates, score):
    reference = workbook(Due=[["2026-03-25", "2026-01-02"]])
    output = workbook(Due=[[f"{day}/2026" for day in dates.split()]])
    assert judge(tmp_path, "workbook", reference, output, "a.xlsx").score == score


def test_struck_out_text_earns_nothing(tmp_path):
    memo, deck = docx.Document(), pptx.Presentation()
    memo.add_paragraph("Owed by ").add_run("Acme").font.strike = True
    title = deck.slides.add_slide(deck.slide_layouts[0]).shapes.title
    title.text = "Owed by "
    run = title.text_frame.paragraphs[0].add_run()
    run.text = "Acme"
    run.font._element.set("strike", "sngStrike")
    files = {"a.docx": saved(memo), "a.pptx": saved(deck), "a.md": "Owed by ~~Acme~~"}
    for name, data in files.items():
        assert judge(tmp_path, "document", None, data, name, contains=["Owed", "Acme"]).score == 0.5
        assert judge(tmp_path, "document", None, data, name, excludes=["Acme"]).score == 0


def test_a_mask_may_have_a_palette(tmp_path):
    def mask(labels, has_palette):
        picture = Image.fromarray(np.array([labels], np.uint8))
        if has_palette:
            picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        return saved(picture, format="PNG")

    for has_palette in (True, False):
        reference = mask([0, 0, 1, 2], has_palette)
        for labels, score in (([0, 0, 1, 2], 1), ([0, 0, 2, 1], 0), ([0, 0, 0, 0], 0)):
            assert judge(tmp_path, "image", reference, mask(labels, not has_palette)).score == score
