"""Simulated results of systems of known skill, and the `evaluator` commands in this process."""

import json

import numpy as np
import polars as pl
from scipy.special import expit
from support.results_tables import grid, trials
from typer.testing import CliRunner

from worktrial.contrib.evaluators.cli.app import app
from worktrial.contrib.evaluators.format import Audit, Domain, Evaluator, PoolTask
from worktrial.contrib.evaluators.frozen import Draft, freeze
from worktrial.contrib.evaluators.results import Results
from worktrial.core.errors import InputError


def simulated(systems=16, tasks=90, seed=0):
    """Three benchmarks in two domains. A system's number is its skill, and the later its date."""
    random = np.random.default_rng(seed)
    system, task = grid(systems, tasks)
    lead = np.linspace(-2, 2, systems)[system] - random.normal(0, 1.5, tasks)[task]
    return pl.DataFrame(
        {
            "system": [f"agent-{each:02}" for each in system],
            "benchmark": np.array(["bugs", "tests", "sums"])[task % 3],
            "task": [f"t{each}" for each in task],
            "area": np.array(["code", "code", "maths"])[task % 3],
            "score": 1.0 * (random.random(len(task)) < expit(2 * lead)),
            "cost_usd": (random.uniform(0.5, 1.5, tasks)[task] * (1 + system % 3) / 2).round(3),
            "release_date": [f"{2000 + each}-01-01" for each in system],
        }
    )


def evaluator(*arguments, status=0):
    """What the command printed, or with `status` 2, its error."""
    ran = CliRunner().invoke(app, list(map(str, arguments)))
    if isinstance(ran.exception, InputError):
        assert status == 2, ran.exception
        return str(ran.exception)
    if ran.exception and not isinstance(ran.exception, SystemExit):
        raise ran.exception
    assert ran.exit_code == status, ran.output
    return ran.stdout


def evaluator_json(*arguments, status=0):
    return json.loads(evaluator(*arguments, "--json", status=status))


def build(table, *flags, out="built"):
    table.write_csv("past.csv")
    return evaluator_json("build", "past.csv", "--out", out, *flags)


def results_of(scores, benchmark=None, **columns):
    """From arrays of systems x tasks, which are named s0, s1, ... and q0, q1, ..."""
    system, task = grid(*np.shape(scores))
    cells = {"score": scores, **columns}
    frame = trials(
        system=[f"s{each}" for each in system],
        task=[f"q{each}" for each in task],
        benchmark=[benchmark[each] if benchmark else None for each in task],
        **{name: np.ravel(values).astype(float) for name, values in cells.items()},
    )
    return Results.of(frame.fill_nan(None))


def weighted(weights, benchmark=None, targets=(), **settings):
    """An evaluator that asks q0, q1, ... and takes their weighted mean."""
    tasks = [PoolTask(benchmark=benchmark, task=f"q{n}", weight=w) for n, w in enumerate(weights)]
    return Evaluator(domains=[Domain(tasks=tasks, targets=targets)], **settings)


def frozen(draft, folder):
    return freeze(Draft(draft), Audit(findings=()), folder / "frozen")
