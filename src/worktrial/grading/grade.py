"""Runs a task's checks on a submission, and weighs them into one score."""

import asyncio
import traceback
from dataclasses import replace
from pathlib import Path

from worktrial.core.check import CheckSettings, FileCheckSettings
from worktrial.core.errors import Fault, InputError
from worktrial.core.marks import CheckMarks, are_marks, first_marks
from worktrial.core.plugin_file import place_in_plugin
from worktrial.core.records import CheckResult, above_floor
from worktrial.core.revisions import gives_marks, revision_of, type_of
from worktrial.core.task import Grading, Verdict, WeightedCheck
from worktrial.core.text import shorten
from worktrial.grading.outputs import BadOutput
from worktrial.store.marks import write_marks

MAX_REASON = 4000
_ROUNDING = 1e-9  # Ten tenths need not add up to exactly 1.


async def run_check(
    weighted: WeightedCheck, grading: Grading, marks_file: Path | None = None
) -> CheckResult | Fault:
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
    more = verdict.more_marks
    if not are_marks(verdict.marks) or not isinstance(more, int) or more < 0:
        given = shorten(repr((verdict.marks, more)), 60)
        return Fault("grader", f"gave {given}, not a list of Mark and a count", lasting=True)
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
    return await kept_result(weighted, verdict, marks_file)


async def kept_result(
    weighted: WeightedCheck, verdict: Verdict, marks_file: Path | None
) -> CheckResult:
    """If it fell short, the files that it read and its marks on them go to `marks_file`."""
    result = result_of(weighted, verdict)
    settings = weighted.settings
    # A short answer has no place to mark, and a rubric's result names its file itself.
    reads_file = isinstance(settings, FileCheckSettings) and not weighted.asks_judge
    if marks_file and result.fell_short and (verdict.marks or reads_file or gives_marks(result)):
        outputs = settings.outputs() if isinstance(settings, CheckSettings) else ()
        marks = tuple(first_marks(verdict.marks))
        more = len(verdict.marks) - len(marks) + verdict.more_marks
        kept = CheckMarks(check=weighted.name, outputs=outputs, marks=marks, more=more)
        await asyncio.to_thread(write_marks, marks_file, kept)
    return result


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
