"""Rubrics as people write them, and quotations as judges make them."""

import pytest
from support import write

from worktrial.core.errors import InputError
from worktrial.core.picture import Picture
from worktrial.files.yamlfile import read_yaml
from worktrial.grading.judge_quotes import is_borne_out
from worktrial.grading.views import View
from worktrial.tasks.declared import declare_checks

WORK = View(
    "## Findings\n**Acme\u2019s** “express”\n"
    "fee was 120.50, see [the bill](http://a.example/b) today.\n"
    '| Café | 12 |\n<b>R&amp;D</b> is ﬁne. {"text": "one\\ntwo \\"three\\""} 合计是三百元'
)


def declared(folder, rubric):
    write(folder, {"task.yaml": f"checks:\n- type: judge\n  output: a.md\n  rubric: {rubric}\n"})
    return declare_checks(read_yaml(folder / "task.yaml"))[0]


@pytest.mark.parametrize(
    ("rubric", "stated"),
    [
        ("Is short", ["Is short"]),
        ("[a, a, {text: b, weight: 1}]", ["a", "a", "b"]),
        ("[{text: a, weight: -2}]", [{"text": "a", "weight": -2}]),
    ],
)
def test_plain_criteria_keep_the_identity_that_they_had_in_the_release(tmp_path, rubric, stated):
    identity = {"type": "judge", "output": "a.md", "rubric": stated}
    assert declared(tmp_path, rubric).identity == identity


@pytest.mark.parametrize(
    ("rubric", "words"),
    [
        ("[Totals 1,200]", r"task.yaml:4: checks\[0\].rubric\[1\]: 200 is a number.*quotes"),
        ("\n  - Names the supplier: Acme", "a colon splits"),
        ("[{text: Is short, plain, weight: 2}]", "a comma splits"),
        ("[{text: a, wieght: 2}]", "Did you mean 'weight'"),
        ("[{weight: 2}]", "'text' is missing"),
        ("[a, {text: a, weight: 2}]", "twice"),
        ("[{text: a, weight: 0}]", "every weight is 0"),
        ("[' ']", "is empty"),
    ],
)
def test_a_slip_in_a_rubric_is_told_with_its_mend(tmp_path, rubric, words):
    with pytest.raises(InputError, match=words):
        declared(tmp_path, rubric)


@pytest.mark.parametrize(
    "quote",
    [
        'acme\'s "EXPRESS" fee',
        r"Acme\u2019s \"express\"\nfee",
        "Findings ... fee was 120.50 […] today",
        "see the bill today",
        "Café: 12",
        "R&D is fine",
        'one\ntwo "three"',
        "三百元",
        "",
        "N/A",
    ],
)
def test_a_quotation_may_differ_in_form(quote):
    assert is_borne_out(quote, WORK)


@pytest.mark.parametrize(
    "quote", ["fee was 12", "was 12050", "fee was not 120.50", "today … Acme", "[image] a chart"]
)
def test_and_not_in_its_words_or_numbers(quote):
    assert not is_borne_out(quote, WORK)


def test_an_image_is_evidence_only_as_such():
    work = View(WORK.text, [Picture("page 1", "image/png", "")])
    assert is_borne_out("[image] a chart", work) and not is_borne_out("a chart", work)
