"""The reader of results tables, on files as people really save them."""

import gzip
import io
import json
import re
from datetime import date, timedelta

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES
from support.results_tables import saved_as

from worktrial import InputError
from worktrial.reports.formats import csv_of, flat_trials, json_of_trials
from worktrial.reports.leaderboard import report_of
from worktrial.results import files as table_files
from worktrial.results.reading import Reading, parse_columns, parse_scale
from worktrial.results.sources import load_sources

HEADER = ["task", "system", "repeat", "score", "tokens", "cost_usd", "release_date"]
ROWS = [
    ["007", "Zoë", 1, 1.0, 12345, 0.125, date(2025, 1, 31)],
    ["007", "Zoë", 2, 0.5, 800, 1234.5, date(2025, 1, 31)],
    ["t2", "a, b", 1, 0.0, None, 2.0, date(2024, 11, 5)],
]
CLEAN = pl.DataFrame(ROWS, HEADER, orient="row")
CSV = CLEAN.write_csv()
GERMAN = """\
Task;System;Attempt;Score;Tokens;Cost (USD);Release Date
007;Zoë;1;1;12.345;0,125;31.01.2025
007;Zoë;2;0,5;800;1.234,50;31.01.2025
t2;a, b;1;0;;2;05.11.2024
"""
TYPED = """\
task_id | model | epoch | reward | totalTokens | cost | release-date
007 | Zoë | first | 100% | 12,345 | $0.125 | Jan 31, 2025
007 | \x1b[32mZoe\u0308\x1b[0m | second | \uff15\uff10 % | 800 | $1,234.50 | 1/31/2025
t2 | "a, b" | first | FAIL | n/a | 2 | 2024-11-05T10:00:00Z
"""


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "csv": CSV,
    "tsv": CLEAN.write_csv(separator="\t"),
    "gzip": gzip.compress(CSV.encode()),
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 without its mark": CSV.encode("utf-16-le"),
    "windows-1252": CSV.encode("cp1252"),
    "title and empty rows": "Results, March\n\n" + CSV.replace("\n", "\n,,,,,,\n\n"),
    "trailing commas": CSV.replace("31\n", "31,,\n"),
    "joined with cat": CSV.replace("t2,", ",".join(HEADER) + "\nt2,"),
    "padded quotes": CSV.replace('b",', 'b" ,'),
    "padded with NUL": CSV.replace("Zoë", "Zoë\0\0"),
    "markdown": re.sub(r"(?m)^(.+)$", r"| \1 |", CLEAN.write_csv(separator="|")).replace(
        "\n", "\n|---|--:|\n", 1
    ),
    "odd columns": parquet(
        CLEAN.with_columns(took=timedelta(1), raw=b"\xff", l=[1]).rename({"l": "*"})
    ),
    "fenced": f"```csv\n{CSV}```\n",
    "german": GERMAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "typed": TYPED,
    "json lines": CLEAN.write_ndjson(),
    "json lines of mixed types": "# Export\n" + CLEAN.write_ndjson().replace(":1.0,", ":true,"),
    "json": CLEAN.write_json(),
    "parquet": parquet(CLEAN.cast({"system": pl.Categorical, "tokens": pl.Float32})),
    "xlsx": workbook([["Notes"]], [["Results"], [], HEADER, *ROWS]),
}


@pytest.fixture
def read(files):
    def load(*contents, **reading):
        paths = [files.root / f"results-{n}" for n in range(1, len(contents) + 1)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_sources(paths, Reading(**reading))

    return load


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    loaded = read(FORMS[form])
    assert loaded.frame.select(HEADER).equals(CLEAN)
    assert len(json.loads("".join(json_of_trials(loaded)))) == len(ROWS)


def test_it_says_which_columns_it_took_and_can_be_told(read):
    table = "Model,Harness,Grade,Passed,id\nm,h,4,yes,x\n"
    assert "Took system=Model, score=Passed. Other columns: Harness" in read(table).notices[0]
    columns = parse_columns(["system=harness+model", "score=grade", "task=id"])
    loaded = read(table, columns=columns, scale=parse_scale("1..5"))
    assert loaded.frame.select("system", "score", "task", "model").row(0) == ("h/m", 0.75, "x", "m")
    assert "'passed' disagrees" in loaded.notices[1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "results-1: is empty"),
        ("system,score\n", "a header and no rows"),
        ("name,score\na,1\n", "--column system=COLUMN"),
        ("agent,model,score\na,b,1\n", "system=agent+model for both"),
        ("system,score,score\na,1,0\n", "two columns named 'score'"),
        ("system,score\na,1\n\na,85\n", "line 4: score is '85'. That is outside the scale"),
        ("system,score\na,85%\na,0.5\n", "line 3: score is '0.5'. Other scores have a % sign"),
        ('system,score\n"a\nb",1\na,good\n', "line 4: score is 'good'"),
        ("system,score\na,inf\n", "line 2: score is 'inf'"),
        ("system,task,score\na,t,1\nTotal,,1\n", "line 3: task is empty"),
        ("system,score\na,0,5\n", "line 2 has 3 cells, and the header has 2"),
        ('system,score\na,1\n"b,1\n', "Check its quotes"),
        ("system,score,cost\na,1,-2\n", "cost is '-2'"),
        ("system,score,cost\na,1,2%\n", "cost is '2%'"),
        ("system,score,tokens\na,1,1.234\n", "--decimal"),
        ('system,score,tokens\na,1,"1,234"\n', "--decimal"),
        ("system,score,release_date\na,1,01/02/2025\n", "--dates dmy"),
        ("system,score,release_date\na,1,soon\n", "Write a date as"),
        ("system,task,repeat,score\na,t,1,1\na,t,1,0\n", "line 3: 'a' on 't' has repeat 1 again"),
        ('{"system":"a","score":1}\n\n{"system":"a","score":2}\n', "line 3: score is '2'"),
        ('{"system":"a","score":1}\n{"system":"a","sc', "line 2 is not JSON"),
        ('{"system":"a","score":{"value":1}}\n', "Give one plain value"),
        ('{"system":"a","score":1,"group":[1]}\n', "Give one plain value"),
        ("system_a,system_b,score\na,b,0.7\n", "A vote is 1"),
        ("system_a,system_b,wins_a\na,b,1\n", "no 'wins_b' column"),
        (workbook([[], ["system", "score"], [], ["a", 7]]), "row 4: score is '7'"),
        (FORMS["gzip"][:-9], "cut-off gzip"),
        (FORMS["parquet"][:-9], "cannot be read"),
        (FORMS["xlsx"][:-99], "not a workbook"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0", "not text"),
    ],
    # A packed file holds the time at which it was made, which must stay out of a test's name.
    ids=lambda value: "bytes" if isinstance(value, bytes) else repr(value)[:30],
)
def test_what_is_wrong_or_unclear_is_refused_with_its_place(read, table, message):
    with pytest.raises(InputError) as refusal:
        read(table)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("table", "reading", "column", "expected"),
    [
        ("system,score\na,85\na,pass\n", {"scale": (0, 100)}, "score", [0.85, 1]),
        ("system,score\na,2\n", {"scale": (5, 1)}, "score", [0.75]),
        ("system,Score (%)\na,0.5\n", {}, "score", [0.005]),
        ("system,score\na,\na,NaN\n", {}, "score", [None, None]),
        ("system,score,status\na,,\na,,skipped\n", {"empty": "zero"}, "score", [0, None]),
        ("system,score,tokens\na,1,1.234\n", {"decimal": ","}, "tokens", [1234]),
        (
            "system,score,release_date\na,1,1/2/25\n",
            {"dates": "dmy"},
            "release_date",
            [date(2025, 2, 1)],
        ),
    ],
)
def test_flags_say_what_is_meant(read, table, reading, column, expected):
    assert read(table, **reading).frame[column].to_list() == expected


def test_duplicates_are_found_across_files(read):
    first, second = (f"system,task,repeat,score\na,t,1,{score}\n" for score in (1, 0))
    with pytest.raises(InputError, match="results-2, line 2"):
        read(first, second)
    for said, rows in {"first": [(1, 1)], "last": [(1, 0)], "repeats": [(1, 1), (2, 0)]}.items():
        assert read(first, second, duplicates=said).frame.select("repeat", "score").rows() == rows


@pytest.mark.parametrize(
    ("table", "notice"),
    [
        ("system,task,score\na,t,1\na,t,1\n", "taken as repeats"),
        (
            "system,task,score\na,t,1\na,u,\n",
            "1 empty score (the first at line 3) taken as missing",
        ),
        ("system,task,score\na,t,50%\n", "with a % sign as out of 100"),
        ("system,task,score\nGPT,t,1\ngpt,t,1\n", "different systems: 'GPT' and 'gpt'"),
        ("system,task,score\na,t 1,1\nb,T1.,1\n", "different tasks: 'T1.' and 't 1'"),
        ("system,score\na,1\n", "each row counts as one task"),
    ],
)
def test_nothing_is_decided_silently(read, table, notice):
    assert notice in " ".join(read(table).notices)


def test_rows_that_are_probably_not_what_they_seem_are_pointed_out(files):
    text = "system,task,score,fault,date\na,t,0,sandbox,10/1/2025\na,Total,0.5,,9/30/2025\n"
    (path := files.root / "odd.csv").write_text(text)
    loaded = load_sources([path], Reading(scale=(0, 100)))
    for notice in (
        "both a fault and a score",
        "'Total' is taken for a task",
        "no score is above 1",
    ):
        assert notice in " ".join(loaded.notices)
    assert loaded.frame["date"].to_list() == ["2025-10-01", "2025-09-30"]


def test_votes_become_counts(read):
    single, counted = (
        "model_a,model_b,score\na,b,0.5\na,b,1\n",
        "system_a,system_b,wins_a,wins_b\nb,c,3,4\n",
    )
    loaded = read(single, counted)
    assert loaded.is_votes
    assert loaded.frame.select("wins_a", "wins_b", "ties").rows() == [
        (0, 0, 1),
        (1, 0, 0),
        (3, 4, 0),
    ]
    with pytest.raises(InputError, match="cannot be mixed"):
        read(single, CSV)


def test_a_small_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_BYTES", 10_000)
    for content in (gzip.compress(b"a,1\n" * 3000), FORMS["xlsx"]):
        assert len(content) < 10_000
        with pytest.raises(InputError, match="than the limit"):
            read(content)


def test_a_run_saved_as_a_table_gives_the_same_report(read):
    run = load_sources([FIXTURES / "format-1/run"])
    assert report_of(read(csv_of(flat_trials(run.frame))).frame) == report_of(run.frame)
    saved = read(json.dumps([row.result.model_dump() for row in run.from_runs]))
    assert [s.score for s in report_of(saved.frame).systems] == [1, 0.75]
    for table in (saved, read(run.frame.write_ndjson()), read(parquet(run.frame))):
        assert table.frame["submissions"].equals(run.frame["submissions"])


@pytest.mark.parametrize("form", ["csv", "german", "json lines"])
def test_a_damaged_file_is_read_or_refused_and_never_crashes(read, form):
    text = FORMS[form]

    @settings(max_examples=40)
    @given(st.integers(0, len(text)), st.integers(0, 12), st.text('\n,;"{}[]%.-e19 ', max_size=3))
    def damage(start, length, insert):
        try:
            frame = read(text[:start] + insert + text[start + length :]).frame
        except InputError as error:
            assert str(error).startswith("results-1")
        else:
            assert all(0 <= (s.score or 0) <= 1 for s in report_of(frame).systems)

    damage()


def test_indented_json_of_any_other_tool(tmp_path):
    rows = [{"system": "a", "task": "x", "score": 1}, {"system": "a", "task": "y", "score": 0}]
    one_by_one = "\n".join(json.dumps(row, indent=2) for row in rows)
    for text in (one_by_one, json.dumps({"version": 1, "trials": rows}, indent=2)):
        assert saved_as(tmp_path, text).frame["score"].to_list() == [1, 0]
    with pytest.raises(InputError, match="is one JSON object, with 'a', 'b', and no table"):
        saved_as(tmp_path, json.dumps({"a": {"x": 1}, "b": [1]}, indent=2))
    with pytest.raises(InputError, match="line 3 is not JSON"):
        saved_as(tmp_path, '{\n  "trials": [\n    {"score" 1}\n  ]\n}')
