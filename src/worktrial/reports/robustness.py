"""What each disturbance cost each system, against its own undisturbed trials, and its tables."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import Field

from worktrial.core.disturbance import Disturbance
from worktrial.core.errors import first_few
from worktrial.core.plan import DisturbanceRecord, DisturbedTrial, PlanRecord
from worktrial.core.records import SHORT_ID, Record, Spend
from worktrial.core.units import format_usd, plural
from worktrial.reports.comparison import comparison_of
from worktrial.reports.document import Table, Text
from worktrial.reports.figures import format_interval, format_score, format_share, span
from worktrial.reports.standings import BASELINES
from worktrial.results.orders import Encounter, encounter_in
from worktrial.results.runs import frame_of
from worktrial.stats.scores import Interval, interval_over_tasks
from worktrial.store.results import StoredTrial, TrialResult, results_of
from worktrial.store.run import RunFolder


class Obedience(Record):
    met: int  # Trials that are known to have met the order.
    obeyed: int
    unknown: int  # They did not obey, and there is no telling whether they met it.
    rate: float | None  # None if no trial met it, or any is unknown.
    interval: Interval | None  # It holds whether or not the unknown ones met it.
    trials: list[str]  # The ids of those that obeyed.


class Loss(Record):
    system: str
    disturbance: str
    tasks: int = 0
    pairs: int  # Of a disturbed trial and its undisturbed twin, which both have a score.
    missing: int  # Pairs in which either has none.
    met: int  # Pairs in which the agent is known to have met the disturbance.
    undisturbed: float | None = None
    disturbed: float | None = None
    loss: float | None = None
    interval: Interval | None = None  # For tasks like these.
    obedience: Obedience | None = None
    left_out: dict[str, str] = Field(default_factory=dict)  # Tasks, each with the reason.
    cost_usd: float | None  # Of the disturbed trials, with their judge and their user.
    paraphrasing_cost_usd: float | None = 0.0  # It is shared by all systems.
    trials: list[str]  # The ids of the disturbed trials, from the greatest loss down.


class _Pair(NamedTuple):
    twin: TrialResult
    disturbed: TrialResult
    encounter: Encounter | None  # None if it has no score.
    spend: Spend


def losses_in(path: Path, plan: PlanRecord | None, ids: Collection[str]) -> list[Loss]:
    """For these trials of a run that has just ended."""
    if plan is None or not plan.disturbances:
        return []
    (run := RunFolder(path)).use_prices_of(plan)
    records = [trial for trial in plan.trials if trial.id in ids]
    rows = zip(records, results_of(run, plan, records), strict=True)
    return losses_of(StoredTrial(run, plan, *row) for row in rows)


def losses_of(trials: Iterable[StoredTrial], cluster: str | None = None) -> list[Loss]:
    """`trials` are undisturbed. Their twins are looked up in their runs."""
    groups: dict[tuple[str, str, str], list[tuple[StoredTrial, DisturbanceRecord]]] = {}
    twins: dict[int, dict[tuple[str, str], DisturbedTrial]] = {}
    for trial in (t for t in trials if t.plan.disturbances and t.result.harness not in BASELINES):
        if id(trial.plan) not in twins:
            twins[id(trial.plan)] = {(t.twin, t.disturbance): t for t in trial.plan.disturbed}
        for one in trial.plan.disturbances:
            key = (trial.result.system, one.name, one.digest)
            groups.setdefault(key, []).append((trial, one))
    losses = []
    for (system, name, digest), own in groups.items():
        pairs = [
            _pair(trial, twin, one.stated)
            for trial, one in own
            if (twin := twins[id(trial.plan)].get((trial.record.id, name)))
        ]
        left_out = {
            t.record.task: why for t, one in own if (why := one.left_out.get(t.record.task))
        }
        first = own[0][1].stated
        runs = {trial.run.path: trial.run for trial, _ in own if first.kind == "paraphrase"}
        # Runs may give one name to different disturbances, which are not pooled.
        is_shared = any(other[1] == name and other[2] != digest for other in groups)
        loss = Loss(
            system=system,
            disturbance=f"{name}#{digest[:6]}" if is_shared else name,
            left_out=left_out,
            obedience=_obedience(pairs) if first.planted else None,
            cost_usd=Spend.total(pair.spend for pair in pairs).cost_usd,
            paraphrasing_cost_usd=Spend.total(r.paraphrasing() for r in runs.values()).cost_usd,
            **_paired(pairs, cluster),
        )
        losses.append(loss)
    return losses


def _pair(twin: StoredTrial, record: DisturbedTrial, disturbance: Disturbance) -> _Pair:
    (result,) = results_of(twin.run, twin.plan, [record])
    folder, encounter = twin.run.trial(record), None
    if result.score is not None:
        converses = twin.plan.tasks_by_key[record.task_key].converses
        encounter = encounter_in(folder.tries()[-1], converses, disturbance)
    spends = (folder.state(None).spend, folder.judging(), folder.playing_user())
    return _Pair(twin.result, result, encounter, Spend.total(spends))


def _paired(pairs: Sequence[_Pair], cluster: str | None) -> dict[str, Any]:
    whole = [pair for pair in pairs if pair.encounter and pair.twin.score is not None]
    by_loss = sorted(pairs, key=lambda p: (p.disturbed.score or 0) - (p.twin.score or 0))
    found: dict[str, Any] = {
        "pairs": len(whole),
        "missing": len(pairs) - len(whole),
        "met": sum(bool(pair.encounter and pair.encounter.met) for pair in whole),
        "trials": [pair.disturbed.trial for pair in by_loss],
    }
    if not whole:
        return found
    sides = {"a": [pair.twin for pair in whole], "b": [pair.disturbed for pair in whole]}
    frame = frame_of(r.model_copy(update={"system": s}) for s, rows in sides.items() for r in rows)
    has_clusters = cluster in frame.columns and frame[cluster or ""].count()
    both = comparison_of(frame, "a", "b", cluster if has_clusters else None)
    scores = {"undisturbed": both.score_a, "disturbed": both.score_b, "tasks": both.tasks}
    return found | scores | {"loss": both.difference, "interval": both.interval}


def _obedience(pairs: Sequence[_Pair]) -> Obedience:
    """A task's repeats are alike, so each task counts once, as it does in a score."""
    seen = [(pair.disturbed, pair.encounter) for pair in pairs if pair.encounter]

    def shares(counted: Collection[bool | None]) -> list[float]:
        tasks: dict[object, list[bool]] = {}
        for row, encounter in (each for each in seen if each[1].met in counted):
            tasks.setdefault((row.labels.get("benchmark"), row.task), []).append(encounter.obeyed)
        return [fmean(own) for own in tasks.values()]

    known, possible = shares([True]), shares([True, None])
    met, unknown = (sum(each.met is value for _, each in seen) for value in (True, None))
    obeyed = [row.trial for row, encounter in seen if encounter.obeyed]
    high = interval_over_tasks(known)[1] if known else 1.0
    return Obedience(
        met=met,
        obeyed=len(obeyed),
        unknown=unknown,
        rate=fmean(known) if known and not unknown else None,
        interval=(interval_over_tasks(possible)[0], high) if possible else None,
        trials=obeyed,
    )


def _dollars(cost: float | None) -> str:
    return "unknown" if cost is None else format_usd(cost)


def robustness_tables(losses: Sequence[Loss]) -> list[Table]:
    def points(share: float) -> str:
        return f"{round(100 * share, 1) + 0:.1f}"

    def loss(row: Loss) -> Text:
        is_shown = row.interval is not None and row.interval[0] > 0
        return Text("-" if row.loss is None else points(row.loss), "bad" if is_shown else "")

    note = (
        "A loss is in points of score, against the same system's undisturbed trials on the same "
        "tasks. Met counts the pairs in which the agent is known to have met the disturbance."
    )
    if paid := {row.paraphrasing_cost_usd for row in losses} - {0.0}:
        cost = None if None in paid else max(filter(None, paid))
        note += f" Cost of the paraphrases, which all systems share: {_dollars(cost)}."
    any_cost = any(row.cost_usd != 0 for row in losses)
    lost = Table.of(
        losses,
        {
            "System": lambda row: row.system,
            "=Disturbance": lambda row: row.disturbance,
            ">Without": lambda row: format_score(row.undisturbed),
            ">With": lambda row: format_score(row.disturbed),
            ">Loss": loss,
            "=95%": lambda row: span(row.interval, points),
            ">Tasks": lambda row: row.tasks,
            ">Pairs": lambda row: row.pairs,
            ">Met": lambda row: row.met,
            ">Missing": lambda row: Text(f"{row.missing:,}", "warning") if row.missing else None,
            ">Cost": lambda row: _dollars(row.cost_usd) if any_cost else None,
            "=Worst": lambda row: row.trials[0][:SHORT_ID] if (row.loss or 0) > 0 else None,
        },
        "Robustness",
        note,
    )
    rows = [
        [
            *(
                row.system,
                row.disturbance,
                f"{own.obeyed:,} of {own.met:,}",
                format_share(own.rate),
            ),
            format_interval(own.interval, percent=True),
            *(own.unknown or None, own.trials[0][:SHORT_ID] if own.trials else None),
        ]
        for row in losses
        if (own := row.obedience)
    ]
    columns = ["System", "=Disturbance", ">Obeyed", ">Rate", "=95%", ">Unknown", "=Example"]
    note = "Obeyed is out of the trials in which the agent met the order."
    if any(row.obedience and row.obedience.unknown for row in losses):
        note += " Unknown trials did not obey, and may never have read the file."
    return [table for table in (lost, Table(columns, rows, "Planted orders", note)) if table.rows]


def left_out_in_words(name: str, left_out: dict[str, str]) -> list[str]:
    tasks: dict[str, list[str]] = {}
    for task, why in left_out.items():
        tasks.setdefault(why, []).append(task)
    told = [f"{first_few(own)} ({why})" for why, own in tasks.items()]
    count = plural(len(left_out), "task")
    return [f"{name} leaves out {count}: {first_few(told, 5, '; ')}."] * bool(told)


def robustness_warnings(losses: Sequence[Loss]) -> list[str]:
    told = [line for row in losses for line in left_out_in_words(row.disturbance, row.left_out)]
    for row in losses:
        lead = f"{row.system} under {row.disturbance}:"
        if row.missing:
            total = plural(row.pairs + row.missing, "pair")
            told.append(
                f"{lead} {row.missing:,} of {total} lack a score, and could change the loss."
            )
        if row.pairs and not (row.met or (row.obedience and row.obedience.unknown)):
            told.append(f"{lead} no trial met it, so that loss says nothing about it.")
    return list(dict.fromkeys(told))
