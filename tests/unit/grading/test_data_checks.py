"""The checks of text, numbers, JSON, tables, predictions, arrays, databases and folders."""

import contextlib
import io
import json
import sqlite3
from datetime import date

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from support import write
from support.checks import judge, judge_folder, workbook

from worktrial.core.errors import InputError, SettingError


def assert_verdict(verdict, score, reason=""):
    assert verdict.score == pytest.approx(score), verdict.reason
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("output", "settings", "score", "reason"),
    [
        ("Pay INV-204\nby  Friday", {"contains": ["INV-204", "by Friday"]}, 1, ""),
        ("Pay INV-2045 by Friday", {"contains": ["INV-204", "Friday"]}, 0.5, "'INV-204' is not"),
        ("We owe 1,181.500", {"contains": "1181.5"}, 1, ""),
        ("We owe $1,599", {"contains": "1,599.00"}, 1, ""),
        ("We owe 18.5, -18, or 2.18", {"contains": "18"}, 0, ""),
        ("approve or reject", {"contains": "approve", "excludes": "reject"}, 0.5, "should not"),
        ("", {"excludes": "reject"}, 0, "is empty"),
        ("x\r\nTOTAL 12\r\n", {"pattern": r"^total \d+$", "ignore_case": True}, 1, ""),
        ("total 12", {"pattern": r"\d{3}"}, 0, "nothing matches"),
        ("Yes\n", {"equals": "yes", "ignore_case": True}, 1, ""),
        ("yes\r\n", {"equals": "yes", "strict": True}, 0, "with Windows line ends"),
        ("yes \n", {"equals": "yes", "strict": True}, 0, "line 1"),
    ],
)
def test_text(tmp_path, output, settings, score, reason):
    assert_verdict(judge(tmp_path, "text", None, output, **settings), score, reason)


@pytest.mark.parametrize(
    "output",
    ["-1181.5", "\ufeff-1.181,50\r\n", "Q3 total: -$1,181.51.", "(1,181.50)", "\u22121 181,5 €"],
)
def test_a_number_written_another_way_is_the_same(tmp_path, output):
    assert judge(tmp_path, "number", "-1181.50\n", output, tolerance=0.01).score == 1
    assert judge(tmp_path, "number", "1181.50\n", output, tolerance=0.01).score == 0
    strictly = judge(tmp_path, "number", "-1181.50", output, tolerance=0.01, strict=True)
    assert strictly.score == (output == "-1181.5")


def test_several_numbers_are_no_answer_and_an_ambiguous_reference_is_refused(tmp_path):
    assert_verdict(judge(tmp_path, "number", "7", "5, 6 or 7"), 0, "more than one number")
    with pytest.raises(InputError, match="could group thousands"):
        judge(tmp_path, "number", "1,234", "1234")


CITIES = {"by": "choice", "choices": ["Oslo", "Bern", "A coastal town"], "equals": "B"}


@pytest.mark.parametrize(
    ("reply", "settings", "score"),
    [
        ("It is not A.\nANSWER: B", CITIES, 1),
        ("**Answer: (b)**", CITIES, 1),
        ("**Answer:** B) Bern", CITIES, 1),
        ("The answer is Bern.", CITIES, 1),
        ("ANSWER: B\nNo, wait.\nANSWER: A", CITIES, 0),
        ("ANSWER: B or A", CITIES, 0),
        ("ANSWER: B) Oslo", CITIES, 0),
        ("ANSWER: A coastal town", CITIES | {"equals": "C"}, 1),
        ("ANSWER: $\\boxed{1,200}$", {"by": "numeric", "equals": "1200"}, 1),
        ("ANSWER: 3.14 m", {"by": "numeric", "equals": "3.1416", "tolerance": 0.01}, 1),
        ("ANSWER: 1200 or 1300", {"by": "numeric", "equals": "1200"}, 0),
        ("So:\n  new  YORK.", {"equals": ["NYC", "New York"]}, 1),
        ("ANSWER: not New York", {"equals": "New York"}, 0),
        ("ANSWER: Colour", {"by": "pattern", "equals": "colou?r"}, 1),
        ("ANSWER: no colour", {"by": "pattern", "equals": "colou?r"}, 0),
        ("", {"equals": "x"}, 0),
        *(
            (f"ANSWER: {form}", CITIES, 1)
            for form in ("*B*", "_B_", "**B.** Bern", "Bern (B)", "B \u2014 Bern")
        ),
        ("ANSWER: B\nThe answer is not Oslo." + " Truly." * 500, CITIES, 1),
        ("ANSWER: Co", {"by": "choice", "choices": ["CO", "Co"], "equals": "B"}, 1),
        ("ANSWER: 6.02 \u00d7 10^23", {"by": "numeric", "equals": "6.02e23"}, 1),
        ("ANSWER: $\u20131{,}000$", {"by": "numeric", "equals": "-1000"}, 1),
        *(
            (f"ANSWER: {form}", {"by": "numeric", "equals": "2"}, 0)
            for form in (
                "\\sqrt{2}",
                "2\\pi",
                "2^10",
                "2,000",
                "2-5",
                "2 million",
                "< 2",
                "\u20132",
            )
        ),
    ],
)
def test_the_final_answer_of_a_reply(tmp_path, reply, settings, score):
    assert_verdict(judge(tmp_path, "answer", None, reply, **settings), score)


ORDER = {"total": 10.5, "paid": True, "lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]}


@pytest.mark.parametrize(
    ("changes", "settings", "score", "reason"),
    [
        ({"note": "hello", "total": "10.50"}, {}, 1, "all 6 values right"),
        ({"note": "hello"}, {"strict": True}, 6 / 7, "an extra 'note'"),
        ({"total": 10.6}, {}, 5 / 6, "total: 10.6, expected 10.5"),
        ({"total": 10.6}, {"tolerance": 0.1}, 1, ""),
        ({"paid": 1}, {}, 5 / 6, "paid: 1, expected true"),
        ({"paid": False}, {"fields": ["total", "lines.1.n"]}, 1, "all 2"),
        ({"lines": ORDER["lines"][::-1]}, {}, 2 / 6, 'lines.0.sku: "b", expected "a"'),
        ({"lines": ORDER["lines"][::-1]}, {"unordered": True}, 1, ""),
        ({"lines": [{"sku": "b", "n": 9}, {"sku": "a", "n": 9}]}, {"unordered": True}, 4 / 6, ""),
        ({"lines": ORDER["lines"] * 2}, {"unordered": True}, 6 / 10, "has 4 items, expected 2"),
        ({"lines": None}, {}, 2 / 6, "lines: null"),
    ],
)
def test_json(tmp_path, changes, settings, score, reason):
    verdict = judge(tmp_path, "json", json.dumps(ORDER), json.dumps(ORDER | changes), **settings)
    assert_verdict(verdict, score, reason)


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ('{"a": 2, "a": 1}', "twice"),
        ('{"a": NaN}', "NaN"),
        ('{"a": 1e99999999999}', "out of range"),
        ('{"a": 1,\n}', "line 2"),
    ],
)
def test_malformed_json_earns_nothing(tmp_path, output, reason):
    assert_verdict(judge(tmp_path, "json", '{"a": 1}', output), 0, reason)


def test_listing_every_id_is_no_answer(tmp_path):
    assert_verdict(judge(tmp_path, "json", '{"INV-1": 1}', '{"INV-1": 1, "INV-2": 1}'), 0.5)


@pytest.mark.parametrize(
    ("output", "score"), [("19.99", 1), ("19.991", 0), ("1e999", 0), ("1.5e-999", 0)]
)
def test_a_schema_reckons_in_decimals(tmp_path, output, score):
    write(tmp_path, {"grader/s.json": '{"items": {"multipleOf": 0.01}}'})
    assert_verdict(judge(tmp_path, "json", None, f"[{output}]", schema="s.json"), score)


def test_leaving_out_the_hard_rows_earns_next_to_nothing(tmp_path):
    truths = [n % 3 for n in range(90)] + [100] * 10
    assert measure(tmp_path, truths, [1] * 90, metric="rmse", threshold=1).score < 0.1


def test_a_schema(tmp_path):
    schema = {"required": ["n"], "properties": {"n": {"type": "integer"}}}
    write(tmp_path, {"grader/s.json": json.dumps(schema)})
    assert_verdict(judge(tmp_path, "json", None, '{"n": 3}', schema="s.json"), 1)
    assert_verdict(judge(tmp_path, "json", None, '{"n": "3"}', schema="s.json"), 0, "at $.n")


LEDGER = "id,due,paid,net,rate\na,2026-03-04,true,10.00,0.15\nb,2026-03-25,false,20.50,0.2\n"
IN_CELLS = [
    ["Ledger"],
    [],
    ["ID", "Due", "Paid", "Net", "Rate"],
    ["a", date(2026, 3, 4), True, "=4+6", 0.15],
    ["b", date(2026, 3, 25), False, "=D4+10.5", 0.2],
]


def test_a_table_is_the_same_in_a_workbook_or_as_a_spreadsheet_writes_it_back(tmp_path):
    book = workbook(Notes=[["read me"]], Ledger=IN_CELLS)
    shown = "id;due;paid;net;rate\na;04/03/2026;TRUE;10,00 €;15%\nb;25/03/2026;FALSE;20,50 €;20%\n"
    write(tmp_path, {"reference/r.csv": LEDGER, "reference/r.xlsx": book})
    write(tmp_path, {"output/o.xlsx": book, "output/o.csv": shown})
    for output in ("o.csv", "o.xlsx"):
        for reference in ("r.csv", "r.xlsx"):
            given = {"output": output, "reference": reference, "key": "id"}
            assert_verdict(judge_folder(tmp_path, "table", **given), 1)
    given = {"output": "o.xlsx", "reference": "r.csv", "sheet": "Summary"}
    assert_verdict(judge_folder(tmp_path, "table", **given), 0, "no sheet 'Summary'")


@pytest.mark.parametrize(
    "row",
    [
        "25.03.2026,20.25-",
        "3/25/2026,(20.25)",
        "2026/3/25 00:00:00,\u2212\uff12\uff10.25",
        "25 Mar 2026,-20.250",
        '"March 25, 2026",-20.25',
        "46106,-20.25",
    ],
)
def test_dates_and_negatives_in_other_forms_on_either_side(tmp_path, row):
    usual, other = "id,due,net\na,2026-03-25,-20.25\n", f"```csv\nid,due,net\na,{row}\n```\n"
    for pair in ((usual, other), (other, usual)):
        assert_verdict(judge(tmp_path, "table", *pair, key="id"), 1)
    assert_verdict(judge(tmp_path, "table", other, usual.replace("03-25", "03-26"), key="id"), 0)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1181,5", "-20,25"], [1181.5, -20.25]),
        (["1.181,5", "1 200,75", 3], [1181.5, 1200.75, 3]),
        (["1,181.50", "1,200"], [1181.5, 1200]),
        ([1.234, "2,5", "3,5"], [1.234, "2,5", "3,5"]),
    ],
)
def test_numbers_that_a_reference_workbook_holds_as_text(tmp_path, written, meant):
    def verdict(values):
        books = (workbook(S=[["id", "net"], *enumerate(column)]) for column in (written, values))
        return judge(tmp_path, "table", *books, "a.xlsx", key="id")

    assert_verdict(verdict(meant), 1)
    assert verdict([1234, *meant[1:]]).score < 1


def test_a_date_that_could_be_either_of_two_is_not_guessed(tmp_path):
    verdict = judge(tmp_path, "table", "id,due\na,2026-03-04", "id,due\na,03/04/2026", key="id")
    assert_verdict(verdict, 0, "expected '2026-03-04'")


@pytest.mark.parametrize(
    ("output", "settings", "score", "reason"),
    [
        (LEDGER.replace("20.50", "20.90"), {"tolerance": {"Net": 0.5}}, 1, ""),
        (LEDGER.replace("0.15", "0.16"), {"tolerance": {"net": 0.5}}, 0.5, "column rate"),
        ("id,net\na,10\nb,20.5", {"columns": "net"}, 1, ""),
        ("id,net\nb,20.5\na,10", {"columns": "net", "ordered": True}, 0.5, "b is out of order"),
        ("net\n20.5\n10", {"columns": "net", "ordered": True, "key": []}, 0.5, "out of order"),
        (LEDGER, {"strict": True}, 1, ""),
        ("\ufeff" + LEDGER, {"strict": True}, 0, "byte order mark"),
        (LEDGER.replace(",", ";"), {"strict": True}, 0, "must have exactly"),
        (LEDGER.replace("id,", "ID,"), {"strict": True}, 0, "must have exactly"),
        (LEDGER.replace("10.00", "$10"), {"strict": True}, 0.5, "column net"),
    ],
)
def test_table_settings(tmp_path, output, settings, score, reason):
    verdict = judge(tmp_path, "table", LEDGER, output, **{"key": "id"} | settings)
    assert_verdict(verdict, score, reason)


def predictions(values):
    return "id,y\n" + "".join(f"r{n},{value}\n" for n, value in enumerate(values))


def measure(folder, truths, guesses, **settings):
    files = predictions(truths), predictions(guesses)
    return judge(folder, "metric", *files, key="id", column="y", **settings)


@pytest.mark.parametrize(
    ("metric", "value", "constant"),
    [("accuracy", 5 / 8, 5 / 8), ("f1", 4 / 7, 6 / 11), ("macro_f1", 13 / 21, 5 / 13)],
)
def test_metrics_of_labels(tmp_path, metric, value, constant):
    truths, guesses = [1, 1, 1, 0, 0, 0, 0, 0], ["1.0", 1, 0, 1, 1, 0, 0, 0]
    verdict = measure(tmp_path, truths, guesses, metric=metric, threshold=0.9)
    assert_verdict(verdict, (value - constant) / (0.9 - constant), f"{metric} is {value:.4g}")


def test_metrics_of_numbers(tmp_path):
    random = np.random.default_rng(1)
    truths, guesses = random.integers(0, 2, 60), random.random(60).round(1)
    errors = guesses - truths
    auc = mannwhitneyu(guesses[truths == 1], guesses[truths == 0]).statistic
    for metric, threshold, value in [
        ("rmse", 0.1, np.sqrt(np.mean(errors**2))),
        ("mae", 0.1, np.abs(errors).mean()),
        ("r2", 0.9, 1 - np.mean(errors**2) / truths.var()),
        ("auc", 0.9, auc / truths.sum() / (60 - truths.sum())),
    ]:
        settings = {"metric": metric, "threshold": threshold}
        assert f"is {value:.4g};" in measure(tmp_path, truths, guesses, **settings).reason
        assert measure(tmp_path, truths, truths, **settings).score == 1
        assert measure(tmp_path, truths, truths[:30], **settings).score < 0.5
        assert measure(tmp_path, truths, [0] * 60, **settings).score == pytest.approx(0)
        assert_verdict(measure(tmp_path, truths, ["nan"] * 60, **settings), 0, "is no number")


@pytest.mark.parametrize(("threshold", "message"), [(0.5, "constant guess"), (90, "as 0.9")])
def test_a_threshold_that_means_nothing_is_refused(tmp_path, threshold, message):
    with pytest.raises(SettingError, match=message):
        measure(tmp_path, [0, 0, 1], [0, 0, 1], metric="accuracy", threshold=threshold)


def npy(array):
    np.save(data := io.BytesIO(), array)
    return data.getvalue()


@pytest.mark.parametrize(
    ("output", "score", "reason"),
    [
        (npy(np.array([[1.5, np.nan], [3, 4.1]], np.float32)), 1, ""),
        ("Means\r\n1,5;nan\r\n\r\n3;4\r\n", 1, ""),
        ("1.5 nan\n3 5\n", 0.75, "at [1, 1]: 5, expected 4"),
        ("1.5,nan,3,4", 0, "the shape (1, 4), expected (2, 2)"),
        (npy(np.array([{"a": 1}], object)), 0, "not an array of numbers"),
        (npy(np.ones(4)).replace(b"(4,), }" + b" " * 10, b"(40000000000,), }"), 0, "not an array"),
    ],
    ids=range(6),
)
def test_array(tmp_path, output, score, reason):
    reference = npy(np.array([[1.5, np.nan], [3, 4]]))
    assert_verdict(judge(tmp_path, "array", reference, output, tolerance=0.1), score, reason)


def database(script):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(script)
        return connection.serialize()


STOCK = "CREATE TABLE stock(sku PRIMARY KEY, n); INSERT INTO stock VALUES ('a', 1), ('b', NULL);"
ENDLESS = "CREATE VIEW stock AS WITH r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) "


@pytest.mark.parametrize(
    ("script", "settings", "score", "reason"),
    [
        (
            "CREATE TABLE STOCK(x, N, sku); INSERT INTO stock VALUES (0,NULL,'b'), (0,1.0,'a')",
            {},
            1,
            "",
        ),
        (STOCK + "UPDATE stock SET n = 2 WHERE n", {}, 0.5, "row a, column n: 2, expected 1"),
        (STOCK + "INSERT INTO stock VALUES ('c', 0)", {}, 2 / 3, "row c is not in the reference"),
        (
            STOCK + "INSERT INTO stock VALUES ('c', 0)",
            {"queries": "SELECT sum(n) FROM stock"},
            1,
            "",
        ),
        (STOCK + "ALTER TABLE stock DROP n", {}, 0, "no such column"),
        (ENDLESS + "SELECT n AS sku, n FROM r", {}, 0, "too many"),
    ],
)
def test_sqlite(tmp_path, script, settings, score, reason):
    verdict = judge(tmp_path, "sqlite", database(STOCK), database(script), **settings)
    assert_verdict(verdict, score, reason)


def test_a_database_whose_last_changes_are_in_its_log_is_read_whole_and_left_alone(tmp_path):
    write(tmp_path, {"reference/a": database(STOCK), "output/note": ""})
    with contextlib.closing(sqlite3.connect(tmp_path / "output/a")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL;" + STOCK)
        before = {path: path.read_bytes() for path in tmp_path.glob("output/*")}
        assert_verdict(judge_folder(tmp_path, "sqlite", output="a"), 1)
        assert {path: path.read_bytes() for path in tmp_path.glob("output/*")} == before


def test_files(tmp_path):
    right = {"2025/a.txt": "one\n", "2026/b.txt": "two\n", "c.bin": b"\0\1"}
    write(tmp_path / "reference/filed", right)
    write(tmp_path / "output/filed", right | {"2025/a.txt": "\ufeffone\r\n"})
    assert_verdict(judge_folder(tmp_path, "files", output="filed"), 1)
    assert_verdict(judge_folder(tmp_path, "files", strict=True), 2 / 3, "a.txt: its bytes differ")
    write(tmp_path / "output/filed", {"2026/b.txt": "too\n", "stray": ""})
    assert_verdict(judge_folder(tmp_path, "files", output="filed"), 2 / 4, "'too', expected 'two'")
    assert_verdict(judge_folder(tmp_path, "files", contents=False), 3 / 4, "stray should not be")
