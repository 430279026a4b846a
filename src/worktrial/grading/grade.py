"""Runs a task's checks on a submission, and weighs them into one score."""

import traceback
from dataclasses import replace

from worktrial.core.errors import Fault, InputError
from worktrial.core.plugin_file import place_in_plugin
from worktrial.core.records import CheckResult, above_floor
from worktrial.core.revisions import revision_of, type_of
from worktrial.core.task import Grading, Verdict, WeightedCheck
from worktrial.core.text import shorten
from worktrial.grading.outputs import BadOutput

MAX_REASON = 4000
_ROUNDING = 1e-9  # Ten tenths need not add up to exactly 1.


async def run_check(weighted: WeightedCheck, grading: Grading) -> CheckResult | Fault:
    try:
        verdict = await weighted.check.judge(grading)
    except BadOutput as bad:
        verdict = Verdict(0.0, str(bad), certain=True)
    except Fault as fault:
        return fault
    except OSError:
        raise  # The run folder's trouble, such as a full disk.
    except InputError as error:
        return Fault("task", str(error), lasting=True)
    except Exception as error:  # noqa: BLE001 - a check is a plugin, and may raise anything
        with grading.log.open("a") as log:
            traceback.print_exc(file=log)
        where = f", at {place}" if (place := place_in_plugin(error)) else ""
        return Fault("grader", f"raised {error!r}{where}")
    if not isinstance(verdict, Verdict) or not isinstance(verdict.reason, str):
        given = shorten(repr(verdict), 60)
        return Fault("grader", f"returned {given}, not Verdict(score, reason)", lasting=True)
    score = verdict.score
    # NaN fails every comparison, so it is caught here too.
    if not isinstance(score, int | float) or not -_ROUNDING <= score <= 1 + _ROUNDING:
        given = shorten(repr(score), 40)
        return Fault("grader", f"gave the score {given}, not one from 0 to 1", lasting=True)
    score = 1.0 if score >= 1 - _ROUNDING else max(float(score), 0.0)
    verdict = replace(verdict, score=score)
    if weighted.floor and 0 < score < 1:
        above = above_floor(score, weighted.floor)
        note = f" (the first {weighted.floor:.0%} earns nothing)"
        verdict = replace(verdict, score=above, reason=verdict.reason + note)
    return result_of(weighted, verdict)


def result_of(weighted: WeightedCheck, outcome: Verdict | Fault) -> CheckResult:
    verdict = outcome if isinstance(outcome, Verdict) else None
    criteria = tuple(verdict.criteria) if verdict else ()
    return CheckResult(
        name=weighted.name,
        score=verdict.score if verdict and not verdict.pending else None,
        reason=shorten(verdict.reason if verdict else str(outcome), MAX_REASON),
        type=type_of(weighted),
        revision=revision_of(type_of(weighted)),
        no_answer=verdict.no_answer if verdict else False,
        broke_grader=verdict.broke_grader if verdict else False,
        weight=weighted.weight,
        gate=weighted.gate,
        serious=weighted.serious,
        deterministic=not weighted.asks_judge or bool(verdict and verdict.certain),
        rewards=dict(verdict.rewards) if verdict and verdict.rewards is not None else None,
        criteria=criteria,
        output=getattr(weighted.settings, "output", "") if criteria else "",
        floor=weighted.floor,
        expected=(getattr(weighted.settings, "equals", None) or "") if criteria else "",
    )
