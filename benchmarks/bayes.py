"""The Bayesian fit beside NumPyro's NUTS on the same model: do they agree, and at what cost?

    .venv/bin/pip install -c constraints.txt 'numpyro>=0.22'
    .venv/bin/python benchmarks/bayes.py

Each fit has a process of its own. CPU time covers fitting and compiling, but not imports.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from worktrial.contrib.bayes.estimates import bayes_of
from worktrial.contrib.bayes.model import (
    MEAN_GAP,
    MEAN_SPREAD,
    SPREAD_OF_MEAN,
    Likelihood,
    count_scores,
)
from worktrial.stats.arrays import Floats

MAX_GAP, MIN_ESS, MIN_SPEED_UP = 0.003, 1000, 6


@dataclass(frozen=True)
class Case:
    """The additive case has the targets. The full one shows that every other term is right too."""

    name: str
    shape: tuple[int, int, int]  # Systems, tasks and repeats.
    cuts: tuple[float, ...]
    full: bool

    def trials(self) -> pl.DataFrame:
        random = np.random.default_rng(0)
        systems, tasks, _ = self.shape
        system, task, _ = np.indices(self.shape).reshape(3, -1)
        logit = random.normal(0, 0.6, systems)[system] + random.normal(0, 2, tasks)[task]
        if self.full:
            logit += random.normal(0, 1, (systems, tasks))[system, task]
            logit += random.normal(0, 0.7, (3, 4))[system % 3, task % 4]
        level = np.digitize(logit + random.logistic(size=len(logit)), self.cuts)
        columns = {"system": system, "task": task, "model": system % 3, "harness": system % 2}
        return pl.DataFrame(columns | {"group": task % 4 * self.full}).with_columns(
            score=level / len(self.cuts)
        )


@dataclass(frozen=True)
class Result:
    scores: Floats  # For each system: the mean, and the interval for exactly these tasks.
    spreads: dict[str, float]
    ess: float
    seconds: float


def ours(case: Case) -> Result:
    from worktrial.results.columns import TRIALS
    from worktrial.results.sources import Loaded

    named = case.trials().with_columns(pl.exclude("score").cast(pl.String).str.zfill(3))
    frame = pl.concat([pl.DataFrame(schema=TRIALS), named], how="diagonal")
    started = time.process_time()
    factors = ["model", "harness"] * case.full
    found = bayes_of(Loaded(frame, []), additive=not case.full, factors=factors)
    seconds = time.process_time() - started
    systems = sorted(found.systems, key=lambda s: s.system)
    scores = np.array([(s.score, *s.score_interval_these_tasks) for s in systems])
    spreads = {each.term: each.spread for each in found.spreads}
    return Result(scores, spreads, found.diagnostics.bulk_ess, seconds)


def numpyro_model(case: Case, passes: Floats, cuts_by_gap: Floats) -> Callable[[], None]:
    """`passes` counts trials by system, task and level."""
    numpyro, jax = import_module("numpyro"), import_module("jax")
    dist, (systems, tasks, repeats) = numpyro.distributions, case.shape
    system, task = np.arange(systems)[:, None], np.arange(tasks)

    def effects(name: str, *shape: int) -> Any:
        spread = numpyro.sample(name, dist.Exponential(1 / MEAN_SPREAD))
        if case.full:  # Centred is quicker for the additive case, and diverges on this one.
            return spread * numpyro.sample(f"_{name}", dist.Normal(0, 1).expand(shape))
        return numpyro.sample(f"_{name}", dist.Normal(0, spread).expand(shape))

    def model() -> None:
        logit = numpyro.sample("_mean", dist.Normal(0, SPREAD_OF_MEAN))
        logit += effects("system", systems, 1) + effects("task", tasks)
        if case.full:
            logit += effects("model", 3)[system % 3] + effects("harness", 2)[system % 2]
            logit += effects("group", 4)[task % 4] + effects("system x task", systems, tasks)
            logit += effects("system x group", systems, 4)[system, task % 4]
            gaps = numpyro.sample(
                "_gaps", dist.Exponential(1 / MEAN_GAP).expand([len(case.cuts) - 1])
            )
            chances = dist.OrderedLogistic(logit, cuts_by_gap @ gaps).probs
            numpyro.factor("levels", (passes * jax.numpy.log(chances)).sum())
            expected = chances @ np.linspace(0, 1, len(case.cuts) + 1)
        else:
            numpyro.sample("passes", dist.Binomial(repeats, logits=logit), obs=passes[..., 1])
            expected = jax.nn.sigmoid(logit)
        numpyro.deterministic("_scores", expected.mean(axis=1))

    return model


def theirs(case: Case) -> Result:
    numpyro, jax = import_module("numpyro"), import_module("jax")
    numpyro.enable_x64(case.full)
    numpyro.set_host_device_count(4)  # Parallel chains take the least CPU time of its three ways.
    scores = count_scores(*(case.trials()[c].to_numpy() for c in ("system", "task", "score")))
    counts = scores.counts.transpose(1, 2, 0).astype(int)
    started = time.process_time()
    model = numpyro_model(case, counts, Likelihood(scores).cuts_by_gap)
    kernel = numpyro.infer.NUTS(model, target_accept_prob=0.95 if case.full else 0.8)
    sizes = {"num_warmup": 1000, "num_samples": 2000, "num_chains": 4}
    run = numpyro.infer.MCMC(kernel, **sizes, chain_method="parallel", progress_bar=False)
    run.run(jax.random.key(0))
    draws = {name: np.asarray(v) for name, v in run.get_samples(group_by_chain=True).items()}
    seconds = time.process_time() - started
    spreads = {name: value for name, value in draws.items() if not name.startswith("_")}
    sizes_of = map(numpyro.diagnostics.effective_sample_size, [draws["_scores"], *spreads.values()])
    pooled = np.concatenate(draws["_scores"])
    return Result(
        np.vstack([pooled.mean(axis=0), np.quantile(pooled, [0.025, 0.975], axis=0)]).T,
        {name: float(np.median(value)) for name, value in spreads.items()},
        min(size.min() for size in sizes_of),
        seconds,
    )


def main() -> int:
    os.environ["OMP_NUM_THREADS"] = "1"  # Or idle threads would count as CPU time.
    met = True
    for case in (
        Case("Additive, pass or fail", (10, 150, 5), (0,), full=False),
        Case("Every term, four levels", (6, 40, 3), (-1.5, 0, 2), full=True),
    ):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            a, b = pool.apply(ours, [case]), pool.apply(theirs, [case])
        gaps = abs(a.scores - b.scores)
        print(f"\n{case.name}: {' x '.join(map(str, case.shape))}")
        for name, result in (("worktrial", a), ("NumPyro", b)):
            spreads = ", ".join(f"{term} {result.spreads[term]:.2f}" for term in a.spreads)
            print(f"  {name:10}{result.seconds:6.1f} CPU s, least ESS {result.ess:5.0f}; {spreads}")
        print(
            f"  Largest gap: {gaps[:, 0].max():.4f} in a score, {gaps[:, 1:].max():.4f} in an end"
        )
        print(f"  NumPyro took {b.seconds / a.seconds:.1f} times as long")
        met &= gaps[:, 0].max() <= MAX_GAP
        if not case.full:
            quick = b.seconds >= MIN_SPEED_UP * a.seconds
            met &= gaps.max() <= MAX_GAP and a.ess >= MIN_ESS and quick
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
