"""Rows and items are paired as well as they can be, in any order and at any size."""

import json
import random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from support.checks import judge, workbook

from worktrial.core.errors import Fault
from worktrial.core.records import PASS_MARK
from worktrial.files.columns import frame_of
from worktrial.files.delimited import read_table
from worktrial.files.errors import BadFile
from worktrial.files.layout import body_of
from worktrial.grading import pairing


@given(st.integers(0, 10**6), st.integers(1, 400), st.integers(1, 3), st.sampled_from([3, 10, 100]))
def test_as_many_are_paired_as_when_every_link_is_listed(seed, size, columns, spread):
    draw = np.random.default_rng(seed)
    found, wanted = (draw.integers(0, spread, (columns, n)) / 1.0 for n in (size, size + 2))
    found_groups, wanted_groups = (draw.integers(0, 2, n) for n in (size, size + 2))
    reach = draw.integers(0, 4, wanted.shape)
    links = (abs(found[:, None] - wanted[..., None]) <= reach[..., None]).all(axis=0)
    links &= found_groups == wanted_groups[:, None]
    most = (maximum_bipartite_matching(csr_array(links)) >= 0).sum()
    for room in (1, 10**6):
        with patch.object(pairing, "_LINKS_A_ROW", room):
            partners = pairing.pair(
                found, found_groups, wanted - reach, wanted + reach, wanted_groups
            )
        paired = np.flatnonzero(partners >= 0)
        assert links[paired, partners[paired]].all()
        assert len(paired) == len(set(partners[paired])) == most


def as_csv(rows):
    return "id,x,y\n" + "".join(f"{name},{x:.3f},{y:.3f}\n" for name, x, y in rows)


def near_copy(size, seed, spread, names):
    """Rows, and the same within 0.01 and shuffled, but for one."""
    draw = random.Random(seed)
    rows = [
        (f"r{n % names}", draw.randint(0, spread) / 100, draw.randint(0, spread) / 100)
        for n in range(size)
    ]
    near = [(name, x + draw.uniform(-0.009, 0.009), y + 0.01) for name, x, y in rows]
    near[0] = (near[0][0], -5.0, near[0][2])
    return rows, draw.sample(near, size)


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([2, 50, 5000]), st.sampled_from([3, 100, 10**5]))
def test_one_wrong_row_in_n_costs_an_nth_in_any_order(tmp_path_factory, seed, size, spread):
    for key, names in (("id", size), ([], 2)):
        rows, near = near_copy(size, seed, spread, names)
        for output in (near, near[::-1]):
            files = as_csv(rows), as_csv(output)
            verdict = judge(tmp_path_factory.mktemp("t"), "table", *files, key=key, tolerance=0.01)
            assert verdict.reason.startswith(f"{size - 1:,} of {size:,} rows right:")
            assert verdict.score == min((size - 1) / size, PASS_MARK)


def test_of_rows_with_one_key_the_right_one_counts_wherever_it_stands(tmp_path):
    for rows in ("a,1\na,2\n", "a,2\na,1\n"):
        assert judge(tmp_path, "table", "id,n\na,1\n", "id,n\n" + rows, key="id").score == 0.5


def test_keys_that_only_their_spelling_tells_apart(tmp_path):
    reference, output = "id,n\n1.1,a\n1.10,b\n2,c\n", "id,n\n1.10,a\n1.1,b\n2.0,c\n"
    assert judge(tmp_path, "table", reference, output, key="id").score == pytest.approx(1 / 3)


@pytest.mark.parametrize("cells", ["abcdefghij", "ababababab"])
def test_a_row_missing_from_an_ordered_table_or_list_costs_only_itself(tmp_path, cells):
    whole, short = list(cells), list(cells[:2] + cells[3:])
    tables = ("\n".join(["x", *one]) for one in (whole, short))
    assert judge(tmp_path, "table", *tables, ordered=True).score == 0.9
    assert judge(tmp_path, "json", json.dumps(whole), json.dumps(short)).score == 0.9


@pytest.mark.parametrize("size", [30, 300, 3000])
@pytest.mark.parametrize("names", [2, 10**6], ids=["alike", "named"])
def test_unordered_json_at_any_size(tmp_path, size, names):
    rows, near = near_copy(size, 1, 10**5, names)
    wanted = json.dumps([{"name": name, "x": x, "y": y} for name, x, y in rows])

    def right(items):
        output = json.dumps([{"Name": name, "x": x, "y": str(y)} for name, x, y in items])
        reason = judge(tmp_path, "json", wanted, output, unordered=True, tolerance=0.011).reason
        return int(reason.split()[0].replace(",", ""))

    assert right(row for row in near if row[1] != -5) == 3 * size - 3
    assert right((name, -5, y) for name, _, y in near) >= (2 if names > 2 else 1.9) * size


@pytest.mark.parametrize(
    ("extra", "score"),
    [({"carol": 55}, 2 / 3), ({"carol": "55"}, 2 / 3), ({"note": 1}, 1), ({"how": "summed"}, 1)],
)
def test_an_extra_key_is_wrong_if_it_is_one_more_entry(tmp_path, extra, score):
    right = {"alice": 120, "bob": 80}
    assert judge(tmp_path, "json", json.dumps(right), json.dumps(right | extra)).score == score


SALES = "id,net,rate\na,5,10%\nb,6,20%\n"


@pytest.mark.parametrize(
    ("rows", "score"),
    [
        ("Total,11,\n", 1),
        ("GRAND TOTAL:,$11.00,15.5%\n", 1),
        ("Total,12,\n", 2 / 3),
        ("Total,5.5,\n", 2 / 3),
        ("Total,11,50%\n", 2 / 3),
        ("Total,11,\nTotal,12,\n", 2 / 4),
    ],
)
def test_a_row_of_totals_is_harmless_if_it_is_right(tmp_path, rows, score):
    for key in ("id", []):
        assert judge(tmp_path, "table", SALES, SALES + rows, key=key).score == score


@pytest.mark.parametrize("fence", ["{}", "Here it is:\n\n```markdown\n{}```\nAnything else?\n"])
def test_a_markdown_table(tmp_path, fence):
    drawn = "# Sales\n\n| id | net | rate |\n|:--|--:|---|\n| **a** | 5 | 10% |\n| b | 6 | 20% |\n"
    assert judge(tmp_path, "table", SALES, fence.format(drawn + "\nAll net.\n")).score == 1


def test_the_result_is_found_behind_its_data_and_other_guesses_earn_nothing(tmp_path):
    header, result = ["id", "net"], [["a", 5], ["b", 6]]
    raw = [[*header, "day"], *[["a", 1, 1], ["b", 1, 2]] * 5]
    reference = workbook(Result=[header, *result])
    for sheets, score in [
        ({"Sheet1": raw, "Sheet2": [header, *result]}, 1),
        ({"Raw data": [header, ["a", 1], ["b", 1]], "Clean": [header, *result]}, 1),
        ({"One": [header, ["a", 1], ["b", 1]], "Two": [header, *result]}, 0),
    ]:
        assert judge(tmp_path, "table", reference, workbook(**sheets), "a.xlsx").score == score


@given(st.lists(st.sampled_from([*'ab,,,\n\n\n" \t', '""', "Note: x y z"]), max_size=25))
def test_polars_and_the_csv_module_read_the_same_rows(parts):
    table = read_table("id,n\n" + "".join(parts), ["id", "n"], ",")
    if any(any(cells[2:]) for _, cells in table.rows()):
        with pytest.raises(BadFile, match="more cells than columns"):
            frame_of(table)
    else:
        assert frame_of(table).rows() == [(*cells[:2], line) for line, cells in body_of(table)]


def test_a_formula_that_no_engine_knows_hides_no_wrong_table(tmp_path):
    def verdict(a, b, note="x", other="x"):
        output = workbook(A=[["id", "n", "note"], ["a", a, note], ["b", b]], B=[[other]])
        return judge(tmp_path, "table", "id,n\na,1\nb,2", output, "a.xlsx", key="id")

    beyond = "=SUM(GROUPBY(Y1:Y2,Z1:Z2,SUM))"
    assert verdict(1, 2, note=beyond, other=beyond).score == 1
    assert verdict(1, 3, note=beyond, other=beyond).score == 0.5
    assert verdict(beyond, 3).score == 0
    with pytest.raises(Fault, match="GROUPBY"):
        verdict(beyond, 2)
