"""How often the gate is wrong, and how often it catches a fall, on Terminal-Bench's pass rates.

    WORKTRIAL_DATA=... .venv/bin/python benchmarks/gate.py [SIMULATIONS]

A simulation takes one of its systems in turn, and draws a baseline and a new run from that
system's rate on each of the 88 tasks. The trials go through `gate_of`, as the command's do.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from measuring import judge

from worktrial.reports.gate import GateOptions, gate_of
from worktrial.results.columns import TRIALS
from worktrial.results.sources import Loaded, load_sources
from worktrial.stats.arrays import Floats
from worktrial.stats.gate import FALSE_ALARMS, looks_up_to, share_of_risk

Random = np.random.Generator
Change = Callable[[Floats, Random], Floats]

BATCH = 200
LEAST_SCORE = 0.15  # Below it, a fall of 10 points would leave a system next to nothing.


def real_rates() -> Floats:
    """Systems by tasks."""
    trials = load_sources([Path(os.environ["WORKTRIAL_DATA"]) / "terminal_bench_2.csv.gz"]).frame
    table = trials.pivot("task", index="system", values="score", aggregate_function="mean")
    rates: Floats = table.drop("system").drop_nulls().to_numpy()
    return np.compress(rates.mean(axis=1) >= LEAST_SCORE, rates, axis=0)


def unchanged(rates: Floats, random: Random) -> Floats:
    return rates


def swapped(rates: Floats, random: Random) -> Floats:
    """Ten tasks trade their rates, so the system is another and its score the same."""
    chosen, changed = random.choice(len(rates), 10, replace=False), rates.copy()
    changed[chosen] = rates[np.roll(chosen, 1)]
    return changed


def evenly(fall: float) -> Change:
    """Every task loses the same share of its passes."""
    return lambda rates, random: rates * (1 - fall / rates.mean())


def in_a_few(fall: float) -> Change:
    """Tasks break outright, one after another, until the fall is reached."""

    def change(rates: Floats, random: Random) -> Floats:
        order, changed = random.permutation(len(rates)), rates.copy()
        left = np.maximum(rates[order].cumsum() - fall * len(rates), 0)
        changed[order] = np.diff(left, prepend=0).clip(0, 1)
        return changed

    return change


def loaded(scores: Floats, names: Floats, costs: Floats) -> Loaded:
    """`scores` and `costs` are systems by tasks by repeats."""
    system, task, repeat = np.indices(scores.shape).reshape(3, -1)
    columns = {"system": names[system], "task": task, "repeat": repeat + 1, "score": scores.ravel()}
    columns |= {"cost_usd": costs.ravel(), "seconds": costs[:, :, ::-1].ravel()}
    frame = pl.DataFrame(columns).cast({name: TRIALS[name] for name in columns})
    return Loaded(pl.concat([pl.DataFrame(schema=TRIALS), frame], how="diagonal"), [])


def batch(
    before: Floats, after: Floats, baseline: int, looks: list[int], ask: GateOptions, random: Random
) -> list[tuple[str, int]]:
    """Each system's last verdict, and the repeats that it took."""
    size = random.lognormal(0, 1, (*before.shape, 1))  # The table has no costs: these are made up.
    was, now = (
        random.random((*rates.shape, repeats)) < rates[:, :, None]
        for rates, repeats in ((before, baseline), (after, looks[-1]))
    )
    cost_was, cost_now = (size * random.lognormal(0, 0.7, side.shape) for side in (was, now))
    ended: dict[str, tuple[str, int]] = {}
    going = np.arange(len(before))
    for repeats in looks:
        current = loaded(now[going, :, :repeats], going, cost_now[going, :, :repeats])
        risk = FALSE_ALARMS * share_of_risk(looks, repeats)
        systems = gate_of(current, loaded(was[going], going, cost_was[going]), ask, risk).systems
        ended |= {each.system: (each.verdict, repeats) for each in systems}
        going = np.array([int(each.system) for each in systems if each.verdict == "undecided"])
        if not len(going):
            break
    return list(ended.values())


def simulate(
    name: str, change: Change, baseline: int, looks: list[int], ask: GateOptions | None = None
) -> dict[str, float]:
    random = np.random.default_rng(list(name.encode()))
    ends: list[tuple[str, int]] = []
    for start in range(0, SIMULATIONS, BATCH):
        before = RATES[np.arange(start, min(start + BATCH, SIMULATIONS)) % len(RATES)]
        after = np.array([change(rates, random) for rates in before])
        ends += batch(before, after, baseline, looks, ask or GateOptions(), random)
    counts = Counter(verdict for verdict, _ in ends)
    shares = {each: counts[each] / len(ends) for each in ("worse", "undecided", "not_worse")}
    told = (f"{k} {v:.1%} ± {np.sqrt(v * (1 - v) / len(ends)):.1%}" for k, v in shares.items())
    print(f"{name}: {', '.join(told)}, {np.mean([n for _, n in ends]):.1f} repeats", flush=True)
    return shares


def main() -> bool:
    print(f"{len(RATES)} systems, {SIMULATIONS:,} simulations a line, ± one standard error.")
    going_on = looks_up_to(3, 12)
    everything = GateOptions(cost_margin=0.2, time_margin=0.2)
    level = [
        simulate("Unchanged, 1 repeat", unchanged, 1, [1]),
        simulate("Unchanged, 3 repeats", unchanged, 3, [3]),
        simulate("Unchanged, 5 repeats in the baseline and 1 now", unchanged, 5, [1]),
        simulate("Unchanged, 3 repeats, going on to 12", unchanged, 3, going_on),
        simulate("Unchanged, 1 repeat, going on to 8", unchanged, 1, looks_up_to(1, 8)),
        simulate("Unchanged, 10 in the baseline, going on from 1", unchanged, 10, [1, 2, 4, 8]),
        simulate("Unchanged, 3 repeats, with cost and time", unchanged, 3, [3], everything),
        simulate("Ten tasks swapped, 3 repeats", swapped, 3, [3]),
    ]
    falls = [
        simulate("10 points evenly, 3 repeats", evenly(0.1), 3, [3]),
        simulate("10 points in a few tasks, 3 repeats", in_a_few(0.1), 3, [3]),
        simulate("10 points evenly, 3 repeats, going on to 12", evenly(0.1), 3, going_on),
    ]
    simulate("10 points evenly, 1 repeat", evenly(0.1), 1, [1])
    beyond = [
        simulate("5.1 points evenly, 1 repeat", evenly(0.051), 1, [1]),
        simulate("5.1 points evenly, 3 repeats", evenly(0.051), 3, [3]),
        simulate("5.1 points in a few tasks, 3 repeats", in_a_few(0.051), 3, [3]),
        simulate("5.1 points evenly, 3 repeats, going on to 12", evenly(0.051), 3, going_on),
    ]
    met = [
        judge("Most false alarms", max(each["worse"] for each in level), most=0.055),
        judge("Fewest falls of 10 points caught", min(each["worse"] for each in falls), least=0.95),
        judge("Most wrongly not worse", max(each["not_worse"] for each in beyond), most=0.055),
    ]
    return all(met)


if __name__ == "__main__":
    if "WORKTRIAL_DATA" not in os.environ:
        sys.exit("Set WORKTRIAL_DATA to the folder that holds terminal_bench_2.csv.gz.")
    RATES, SIMULATIONS = real_rates(), int(sys.argv[1]) if sys.argv[1:] else 3000
    sys.exit(not main())
