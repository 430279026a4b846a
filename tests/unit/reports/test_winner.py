"""The sentence that a leaderboard ends on."""

import random

import pytest
from support import write
from support.rivals import STRONG, WEAK, table

from worktrial.reports import leaderboard
from worktrial.reports.answer import who_won
from worktrial.reports.standings import Standing
from worktrial.results.sources import load_sources

NEARLY = [1] * 26 + [0] * 4
BASELINES = {"oracle": [1] * 30, "noop": [0] * 30}


def board_of(folder, systems):
    write(folder, {"results.csv": table(systems)})
    return leaderboard.report_from(load_sources([folder / "results.csv"]))


@pytest.mark.parametrize(
    ("systems", "words"),
    [
        ({"a": WEAK, "b": STRONG}, "b wins: it leads a by 60.0 points, which is beyond chance."),
        ({"a": STRONG, "b": WEAK, **BASELINES}, "Controls aside, a wins: it leads b by 60.0"),
        ({"a": STRONG, "b": NEARLY, "c": WEAK}, "a leads b by 3.3 points, but it is too close"),
        ({"a": STRONG, "b": NEARLY, **BASELINES}, "Controls aside, a leads b by 3.3 points, but"),
        ({"a": [1], "b": [0]}, "a leads b by 100.0 points, but it is too close"),
        ({"a": WEAK, "b": WEAK[::-1]}, "a and b are level"),
        ({"a": STRONG + [None] * 30, "b": [None] * 30 + WEAK}, "a leads b by 60.0 points, but"),
        ({"a": STRONG + [""] * 30, "b": WEAK + [""] * 30}, "a leads b by 60.0 points, but has not"),
        ({"a": [*STRONG, ""], "b": [*WEAK, 1]}, "a wins"),
        ({"a": STRONG, "b": WEAK, "c": [0] + [""] * 29}, "a leads c by 90.0 points, but has not"),
        ({"a": STRONG, "b": WEAK, "c": [""] * 30}, "a leads, but has not won: c has no graded"),
        ({"a": STRONG, **BASELINES}, "There is no other agent to set a against."),
        ({"a": [""], "b": [""], "oracle": [1]}, "No agent has a graded trial"),
        (BASELINES, "Only controls ran"),
    ],
)
def test_what_it_says(tmp_path, systems, words):
    assert board_of(tmp_path, systems).summary.startswith(words)


@pytest.mark.parametrize("paired", [True, False])
def test_it_names_a_winner_just_when_the_ranks_do(tmp_path, monkeypatch, paired):
    if not paired:
        monkeypatch.setattr(leaderboard, "_MAX_PAIRED_SYSTEMS", 1)
    chance, seen = random.Random(0), set()
    for _ in range(15):
        rates = {"a": 0.9, "b": chance.random(), "c": 0.1}
        board = board_of(
            tmp_path, {n: [int(chance.random() < p) for _ in range(30)] for n, p in rates.items()}
        )
        seen.add(won := " wins" in board.summary)
        assert won == (board.systems[0].rank_interval == (1, 1))
    assert seen == {True, False}


def test_a_run_that_stopped_early_leaves_the_verdict_to_its_rule():
    standings = [Standing(system="a", score=0.9, skipped=5), Standing(system="b", score=0.1)]
    assert who_won(standings, {"b"}, None).endswith("only its stopping rule can name a winner.")
