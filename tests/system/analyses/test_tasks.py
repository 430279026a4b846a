"""`analyze tasks`, on tables with known answers, planted faults, a run and published results."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support import write
from support.results_tables import grid, inside, needs_data, on_table, real, trials

from worktrial.core.errors import InputError
from worktrial.reports.analysis import load_analysis
from worktrial.reports.markdown import markdown_of
from worktrial.results.origin import Detail
from worktrial.results.sources import Loaded
from worktrial.testing import AnalysisSuite

quality_of = on_table("tasks")


class TestTasks(AnalysisSuite):
    name = "tasks"


def table(scores, **columns):
    """From an array of systems by tasks, or by repeats too. NaN is a missing trial."""
    scores = np.atleast_3d(np.array(scores, float))
    system, task, repeat = grid(*scores.shape)
    score = pl.Series(scores.ravel()).fill_nan(None)
    return trials(**{"system": system, "task": task, "repeat": repeat, "score": score} | columns)


def simulated(systems, tasks, repeats=1, turned=0, slopes=0.0):
    """The first `turned` tasks are reversed. They, and the first 10, are of middling difficulty."""
    random = np.random.default_rng(0)
    difficulty, slope = random.normal(0, 1.5, tasks), random.lognormal(0, slopes, tasks)
    difficulty[:10] = 0
    slope[:turned] *= -1
    chance = expit(slope * (np.linspace(-2.5, 2.5, systems)[:, None] - difficulty))
    return (random.random((systems, tasks, repeats)) < chance[..., None]).astype(float)


def flagged(found, flag):
    return {int(task.task) for task in found.tasks if flag in task.flags}


def said(found):
    return markdown_of(load_analysis("tasks").document_of(found))


def test_discrimination_and_reliability_are_the_textbooks():
    scores = simulated(12, 9)[..., 0]
    found, totals = quality_of(table(scores)), scores.sum(1)
    for task, own in zip(found.tasks, scores.T, strict=True):
        assert task.discrimination == pytest.approx(np.corrcoef(own, totals - own)[0, 1])
        assert task.pass_rate == pytest.approx(own.mean())
        assert inside(task.discrimination, task.discrimination_interval)
    assert found.reliability == pytest.approx(9 / 8 * (1 - scores.var(0).sum() / totals.var()))
    assert found.reliability_interval[0] < found.reliability < found.reliability_interval[1]


def test_equal_systems_are_not_told_apart():
    found = quality_of(table(np.random.default_rng(0).integers(2, size=(30, 100, 2))))
    assert "does not tell these systems apart reliably" in said(found)
    assert not any(task.flags for task in found.tasks)


def test_few_sound_tasks_are_flagged():
    found = quality_of(table(simulated(30, 300, 3, slopes=0.4)))
    assert len(flagged(found, "reversed") | flagged(found, "unstable")) < 6
    assert not flagged(found, "duplicate")


def test_reversed_tasks_are_found_and_left_out_of_the_second_ranking():
    scores = simulated(20, 150, turned=8)
    found = quality_of(table(scores))
    assert flagged(found, "reversed") == set(range(8))
    kept = [int(task.task) for task in found.tasks if not task.flags]
    for place in found.ranking:
        assert place.without_flagged.score == pytest.approx(scores[int(place.system), kept].mean())
    assert "Reversed (8)" in said(found).replace("\\", "")


def test_strong_systems_that_ran_harder_tasks_are_still_the_strong():
    ability, difficulty = np.arange(10)[:, None], np.repeat([0, 1, -1], [3, 8, 8])
    scores = 0.4 + 0.02 * ability - 0.3 * difficulty
    scores[:5, difficulty > 0] = scores[5:, difficulty < 0] = np.nan
    found = quality_of(table(scores))
    assert [task.discrimination for task in found.tasks] == pytest.approx([1] * 19)
    assert not flagged(found, "never_solved")  # Its partial scores tell systems apart.


def test_each_large_benchmark_has_its_own_abilities_and_names():
    first, second = simulated(20, 100), simulated(20, 30)[::-1]
    found = quality_of(pl.concat([table(first, benchmark="a"), table(second, benchmark="b")]))
    assert len(found.tasks) == 130 and not flagged(found, "reversed")


def test_coin_flips_are_unstable_though_repeats_are_unequal():
    scores, random = simulated(30, 100, 6), np.random.default_rng(1)
    scores[:, :4] = random.integers(2, size=(30, 4, 6))
    scores[::2, :, 4:] = scores[0, :, 1:] = np.nan
    found = quality_of(table(scores))
    assert flagged(found, "unstable") == {0, 1, 2, 3}
    coin = found.tasks[0]
    assert inside(1, coin.instability_interval) and coin.usual_instability < 0.8


def test_variants_that_differ_are_not_repeats_that_disagree():
    scores = simulated(12, 40).repeat(4, axis=2)
    scores[:, 0] = [0, 0, 1, 1]
    assert flagged(quality_of(table(scores)), "unstable") == {0}
    assert not flagged(quality_of(table(scores, variant=grid(12, 40, 4)[2] // 2)), "unstable")


def test_a_near_copy_is_found_among_many_pairs_and_one_of_the_two_stays():
    scores = simulated(100, 500)
    scores[:, 400] = scores[:, 3]
    scores[[20, 70], 400] = 1 - scores[[20, 70], 3]
    scores[:, 20:22], scores[:, 22:24] = 0, 1
    found = quality_of(table(scores))
    assert flagged(found, "duplicate") == {3, 400}
    (copy,) = next(task for task in found.tasks if task.task == "3").duplicates
    assert (copy.task, copy.by) == ("400", "results")
    assert found.ranking[0].without_flagged.tasks == sum(not t.flags for t in found.tasks) + 1


@pytest.mark.parametrize("noise", [0, 0.02])
def test_tasks_that_ability_makes_alike_are_no_duplicates(noise):
    random, gap = np.random.default_rng(0), np.linspace(-4, 4, 40)[:, None] - np.arange(60) % 3
    scores = (expit(gap) + random.normal(0, noise, gap.shape)).clip(0, 1) if noise else gap > 0
    assert not flagged(quality_of(table(scores)), "duplicate")


def test_one_system_has_no_discrimination_and_says_what_was_not_tested():
    found = quality_of(table([[[0, 0, 0], [1, 1, 1], [0, 1, 1]]]))
    assert [task.flags for task in found.tasks] == [["never_solved"], ["always_solved"], []]
    assert {(task.discrimination, task.instability) for task in found.tasks} == {(None, None)}
    assert found.reliability is None and len(found.untested) == 3


def test_each_system_counts_once_and_a_missing_trial_is_no_failure():
    (task,) = quality_of(table([[[1, 1, 1]], [[0, np.nan, np.nan]]])).tasks
    assert (task.pass_rate, task.systems, task.trials) == (0.5, 2, 4)


def test_what_uninformative_tasks_cost():
    scores = [[0, 1, 1], [0, 1, 0]]
    found = quality_of(table(scores, cost_usd=[1, 2, 3, None, 2, 2]))
    assert tuple(dict(found.uninformative).values()) == (2, 4, 3, 5, 0.5)
    assert [task.cost_per_trial_usd for task in found.tasks] == [1, 2, 2.5]
    assert quality_of(table(scores)).uninformative.cost_usd is None


@pytest.mark.parametrize("column", ["system", "harness"])
def test_baselines_are_no_systems(column):
    names = np.repeat(["a", "b", "c", "oracle", "noop"], 2)
    frame = table([[0, 1], [0, 1], [0, 1], [1, 1], [0, 0]], **{column: names})
    assert [task.flags for task in quality_of(frame).tasks] == [["never_solved"], ["always_solved"]]
    assert load_analysis("tasks").needs(Loaded(frame[6:], []))
    with pytest.raises(InputError, match="only the controls"):
        quality_of(frame[6:])


def test_too_many_tasks_are_refused():
    with pytest.raises(InputError, match="limit of 50,000"):
        quality_of(trials(task=range(50_001), score=1))


def test_a_logs_tasks_are_duplicates_only_with_the_same_question_and_answer():
    asked = [("Add 2 and 2.", "4"), ("add 2 and  2.\n", "4"), ("Add 2 and 3.", "5")]
    asked += [("What is shown?", answer) for answer in "AAB"] + [("Fix the bug.", "")] * 2
    details = [Detail(instruction=text, references=[answer]) for text, answer in asked]
    evidence = [SimpleNamespace(detail=lambda own=own: own) for own in details]
    results = replace(Loaded(trials(task=range(8), score=1), []), evidence=evidence)
    assert flagged(load_analysis("tasks").run(results, {}), "duplicate") == {0, 1}


def test_a_runs_tasks_are_duplicates_only_with_the_same_inputs(project):
    for name, numbers in {"one": "1 2", "copy": "1 2", "other": "2 1"}.items():
        files = {
            "task.yaml": "checks: [{type: text, output: answer.txt}]\n",
            "instruction.md": "Add up the numbers.\n",
            "input/numbers.txt": numbers,
            "reference/answer.txt": "3\n",
        }
        write(project.root / "sums" / name, files)
    agents = "agents: [{name: guess, harness: command, command: 'echo 3 > output/answer.txt'}]"
    write(project.root, {"sums.yaml": f"tasks: [sums]\nsandbox: local\nrepeats: 2\n{agents}\n"})
    project.cli("run", "sums.yaml", "--out", "run")
    tasks = project.json("analyze", "tasks", "run")["tasks"]
    assert [[each["by"] for each in task["duplicates"]] for task in tasks] == [
        ["instruction"],
        ["instruction"],
        [],
    ]


@needs_data
def test_swe_bench_verified():
    frame = real("swebench_verified")
    found = quality_of(frame)
    assert sum("never_solved" in task.flags for task in found.tasks) == 32
    assert sum(bool(task.flags) for task in found.tasks) < 32 + 10
    chosen = [task.task for task in found.tasks if 0.3 < task.pass_rate < 0.7][:10]
    score = pl.when(pl.col("task").is_in(chosen)).then(1 - pl.col("score")).otherwise("score")
    found = quality_of(frame.with_columns(score=score, passed=score == 1))
    assert all("reversed" in task.flags for task in found.tasks if task.task in chosen)
    assert len(said(found).splitlines()) < 60


@needs_data
def test_few_of_terminal_benchs_tasks_are_unstable():
    found = quality_of(real("terminal_bench_2"))
    assert 0 < sum("unstable" in task.flags for task in found.tasks) < 9
