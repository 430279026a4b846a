"""What must hold of a run, whatever it went through."""

from collections import Counter

import pytest
from system.engine.faults.chaos.experiment import PRICE
from system.engine.faults.chaos.model import Bill

from worktrial.results.index import index_of
from worktrial.store.trial import GradeFolder

# What the attack may change: how often a trial was begun, when, and what all that cost.
EFFORT = {"tries", "seconds", "date", "estimated"}
EFFORT |= {"tokens", "output_tokens", "cost_usd", "judge_cost_usd"}
EFFORT |= {"label_order"}  # It is drawn anew for each run folder.


def results(project):
    """Each trial's row, with what it handed in and each check's score and reason."""
    found = {}
    for trial in (each.stored for each in index_of(project.out).trials):
        folder = trial.run.trial(trial.record)
        tries = [attempt.record() for attempt in folder.tries()]
        assert all(tries), f"{folder.path} has a try with no record"
        assert all(attempt.trajectory() for attempt in folder.tries())
        (sealed,) = (record for record in tries if record.submission)
        (grade,) = (grade for grade in folder.grades.all() if grade.score is not None)
        row = trial.result.model_dump(exclude=EFFORT)
        found[trial.record.id] = (row, sealed.exit_code, sealed.submission, grade.checks)
    return found


def spending(project, bills, most_unsent):
    """Holds the run's books to the server's, and returns their totals.

    A call is recorded before it is sent, so each kill may leave estimates that nobody billed.
    """
    unmatched, estimated, totals = set(bills), Counter(), Counter()
    for trial in (each.stored for each in index_of(project.out).trials):
        for call in _calls_behind(trial):
            totals["calls"] += 1
            totals["tokens recorded"] += call.usage.tokens
            if call.estimated:
                assert call.usage.input > 0
                estimated[trial.record.task, call.model] += 1
            elif call.usage.tokens:
                bill = Bill(trial.record.task, call.model, call.usage.input, call.usage.output)
                assert bill in unmatched, f"never served, or counted twice: {call}"
                unmatched.remove(bill)
                totals["calls exact"] += 1
    lost = Counter((bill.task, bill.model) for bill in unmatched) - estimated
    assert not lost, f"served, and neither recorded nor estimated: {lost}"
    assert estimated.total() - len(unmatched) <= most_unsent
    return dict(totals) | {
        "calls estimated": estimated.total(),
        "calls served": len(bills),
        "tokens served": sum(bill.input + bill.output for bill in bills),
    }


def _calls_behind(trial):
    """The agent's and the judge's, once it is shown that they add up to the trial's row."""
    folder, row = trial.run.trial(trial.record), trial.result
    own = [call for attempt in folder.tries() for call in attempt.calls()]
    numbers = range(1, len(list(folder.path.glob("grade-*"))) + 1)
    judged = [call for number in numbers for call in GradeFolder(folder.path, number).calls()]
    assert row.tokens == sum(call.usage.tokens for call in own)
    assert row.cost_usd == pytest.approx(_cost(own))
    assert row.judge_cost_usd == pytest.approx(_cost(judged))
    assert row.estimated == any(call.estimated for call in own + judged), folder.path
    return own + judged


def _cost(calls):
    usages = [call.usage for call in calls]
    return sum(u.input * PRICE["input"] + u.output * PRICE["output"] for u in usages) / 1e6
