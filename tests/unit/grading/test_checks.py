"""The `text` and `table` checks, on files as people and programs really save them."""

import csv
import io
import unicodedata
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.checks import judge

from worktrial.core.errors import InputError, SettingError
from worktrial.core.text import composed

CLEAN = "invoice,customer,total\nINV-1,Zoë,1181.50\nINV-2,Acme,-20.00\n007,Acme,3\n"
SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed": CLEAN.replace("ë", "e\u0308"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1181.50", '"1.181,50"').replace("-20.00", '"-20,00"'),
    "thousands": CLEAN.replace("1181.50", '"1,181.5"'),
    "accounting": CLEAN.replace("-20.00", "(20.00)"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": CLEAN.replace("invoice,customer,total", "INVOICE, Customer ,Total"),
    "title": "Open invoices, March\n\n" + CLEAN,
    "padded title": "Open invoices,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "reordered": "total,invoice,customer\n3.0,007,Acme\n-20,INV-2,Acme\n1181.5,INV-1,Zoë",
}


@pytest.mark.parametrize("key", ["invoice", []], ids=["keyed", "unkeyed"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_saved_another_way_is_the_same_table(tmp_path, form, key):
    assert judge(tmp_path, "table", CLEAN, SAVED_AS[form], key=key).score == 1
    assert judge(tmp_path, "table", SAVED_AS[form], CLEAN, key=key).score == 1
    wrong = CLEAN.replace("1181.50", "1118.50")
    assert judge(tmp_path, "table", SAVED_AS[form], wrong, key=key).score == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("output", "score", "reason"),
    [
        (
            CLEAN.replace("1181.50", "118.00"),
            2 / 3,
            "row INV-1, column total: 118.00, expected 1181.50",
        ),
        (CLEAN.replace("1181.50", "1181.51"), 1, "all 3 rows right"),
        (CLEAN.replace("1181.50", "1181.52"), 2 / 3, "1181.52"),
        (CLEAN.replace("1181.50", "nan"), 2 / 3, "'nan'"),
        (CLEAN.replace("1181.50", "1e999"), 2 / 3, "1e999"),
        (CLEAN.replace("1181.50", ""), 2 / 3, "empty, expected"),
        (CLEAN.replace("Zoë", "zoë"), 2 / 3, "column customer"),
        (CLEAN.replace("007", "7"), 2 / 4, "row 7 is not in the reference; row 007 is missing"),
        (CLEAN + "INV-9,Acme,1\n", 3 / 4, "1 too many"),
        (CLEAN + "INV-2,Acme,-20\n", 3 / 4, "row INV-2 is repeated"),
        ("invoice,customer,total\n", 0, "0 of 3 rows right"),
        (CLEAN.replace("total", "sum"), 0, "has no column 'total'"),
        (CLEAN.replace("total", "total,total"), 0, "twice"),
        (CLEAN.replace("1181.50", "1,181.50"), 0, "more cells than columns in line 2"),
        ("", 0, "is empty"),
        ("," * 2_000_000, 0, "has a line of more than"),
    ],
    ids=range(16),
)
def test_a_tables_score_and_reason(tmp_path, output, score, reason):
    verdict = judge(tmp_path, "table", CLEAN, output, key="invoice", tolerance=0.01)
    assert verdict.score == pytest.approx(score)
    assert reason in verdict.reason


def test_relative_tolerance_and_keys_of_two_columns(tmp_path):
    reference, output = "a,b,n\n1,1,1000\n1,2,1\n", "a,b,n\n1,2,1.02\n1,1,1010\n"
    verdict = judge(tmp_path, "table", reference, output, key=["a", "b"], relative_tolerance=0.01)
    assert (verdict.score, "row 1/2" in verdict.reason) == (0.5, True)


def test_one_wrong_row_in_a_long_table_does_not_pass(tmp_path):
    reference = "id,n\n" + "".join(f"r{n},{n}\n" for n in range(5000))
    assert (
        judge(tmp_path, "table", reference, reference.replace("r7,7", "r7,8"), key="id").score
        == 0.999
    )


def test_rows_without_a_key_are_paired_within_the_tolerance(tmp_path):
    reference, output = "n\n1.00\n1.01\n1.02\n", "n\n1.03\n1.01\n1.02\n"
    assert judge(tmp_path, "table", reference, output, tolerance=0.01).score == 1
    assert judge(tmp_path, "table", reference, "n\n1.01\n" * 1 + "1.01\n" * 5).score == 1 / 6


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("id,n\na,1\na,2\n", "lines 2 and 3 have the same key"),
        ('id,n\na,"1,234"\n', "'1,234' in line 2, which could be"),
        ("id;n\na;1.234\n", "'1.234' in line 2, which could be"),
        ("id,n\na,1\nb,2\nc,3,4\n", "more cells than columns in line 4"),
        ("ID_,n\n", None),
        (",id,n\n0,a,1\n", "column 1, which has no name"),
        ('id,n\na,"x\nb,2\n', "from line 2"),
        ("ident,n\na,1\n", "Did you mean 'ident'"),
        ("\n\n", "is empty"),
    ],
)
def test_a_bad_reference_is_refused_with_its_cause(tmp_path, reference, cause):
    if cause is None:
        assert judge(tmp_path, "table", reference, "id,n\n", key="id").score == 1
        return
    with pytest.raises((InputError, SettingError), match=cause):
        judge(tmp_path, "table", reference, "", key="id")


cells = st.text("ab ,;\"'\t|é", max_size=6).map(str.strip) | st.integers(-999, 9999).map(str)


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=8), st.sampled_from(",;\t"), st.randoms()
)
def test_any_table_matches_itself_shuffled_and_separated_otherwise(
    tmp_path_factory, rows, delimiter, random
):
    def saved(rows, delimiter):
        file = io.StringIO()
        csv.writer(file, delimiter=delimiter).writerows([("id", "x", "y"), *rows])
        return file.getvalue()

    keyed = [(f"k{number}", *row) for number, row in enumerate(rows)]
    shuffled = saved(random.sample(keyed, len(keyed)), delimiter)
    for key in ("id", []):
        assert (
            judge(tmp_path_factory.mktemp("t"), "table", saved(keyed, ","), shuffled, key=key).score
            == 1
        )


@given(
    st.binary(max_size=200)
    | st.text('invoce,;\t"\n.-019E', max_size=200).map(lambda t: CLEAN[:23] + t)
)
def test_no_output_breaks_a_check(tmp_path_factory, output):
    for kind, settings in (("text", {}), ("table", {}), ("table", {"key": "invoice"})):
        assert 0 <= judge(tmp_path_factory.mktemp("t"), kind, CLEAN, output, **settings).score < 1


@pytest.mark.parametrize(
    "output", ["Zoë\n42", "\ufeffZoë\r\n42\r\n", "Zoë\n42".encode("utf-16"), "\nZoë  \n42\n\n"]
)
def test_text_saved_another_way_is_the_same_text(tmp_path, output):
    assert judge(tmp_path, "text", "Zoë\n42\n", output).score == 1


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("Zoë\n43", "line 2: '43', expected '42'"),
        ("zoë\n42", "line 1: 'zoë', expected 'Zoë'"),
        ("Zoë\n42\nor 43", "line 3: 'or 43', expected nothing"),
        ("", "line 1: nothing, expected 'Zoë'"),
    ],
)
def test_wrong_text_is_pointed_at(tmp_path, output, reason):
    verdict = judge(tmp_path, "text", "Zoë\n42\n", output)
    assert (verdict.score, verdict.reason) == (0, reason)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (",n\na,1\nb,2\n", "has no name"),
        ("Customers\n\nname\nA\nB\n", "may or may not be the header"),
        ("Open invoices, March\ninvoice,total\na,1\nb,2\n", "may or may not be the header"),
        ("name\nSmith, J\nDoe, J\nLee, A\n", "may or may not be the header"),
    ],
)
def test_without_a_key_an_uncertain_header_is_refused(tmp_path, reference, cause):
    with pytest.raises(InputError, match=cause):
        judge(tmp_path, "table", reference, reference)


def test_a_cell_written_as_the_reference_has_it_is_right(tmp_path):
    assert judge(tmp_path, "table", "id,n\na,1.250\n", "id;n\na;1.250\n", key="id").score == 1


pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=5)


@given(pairs, pairs)
def test_rows_without_a_key_are_paired_as_well_as_they_can_be(tmp_path_factory, wanted, found):
    def near(a, b):
        return a and b and abs(a[0] - b[0]) <= 1 and abs(a[1] - b[1]) <= 1

    size = max(len(wanted), len(found))
    orders = permutations(found + [None] * (size - len(found)))
    best = max(sum(bool(near(a, b)) for a, b in zip(wanted, o, strict=False)) for o in orders)
    reference, output = (
        "x,y\n" + "".join(f"{x},{y}\n" for x, y in rows) for rows in (wanted, found)
    )
    verdict = judge(tmp_path_factory.mktemp("t"), "table", reference, output, tolerance=1)
    assert verdict.score == pytest.approx(best / size)


def test_a_long_table_of_equal_rows_without_a_key(tmp_path):
    reference = "n\n" + "1.00\n2.00\n" * 1500
    assert (
        judge(tmp_path, "table", reference, reference.replace(".00", ".01"), tolerance=0.01).score
        == 1
    )


def test_a_long_run_of_accents_is_normalised_in_short_pieces(monkeypatch):
    """Whole, it takes minutes, in which the runner can do nothing else."""
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda f, t: lengths.append(len(t)) or normalize(f, t)
    )
    assert composed("a" + "\u0301" * 5000 + "\u0316" * 5000).startswith("á")
    assert max(lengths) < 1000
