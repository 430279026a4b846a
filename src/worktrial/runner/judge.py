"""The models that `judge` checks ask: which they are, and their account for one grade."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from worktrial.core.agent import JudgeSettings, judge_names
from worktrial.core.errors import Fault, ImagesRefused, InputError, JudgeRefused, TooLong, first_few
from worktrial.core.picture import Picture
from worktrial.core.records import Call
from worktrial.core.settings import Limits, as_list
from worktrial.core.task import Task
from worktrial.core.tree import digest_of
from worktrial.files.yamlfile import Document
from worktrial.gateway.blame import is_too_long
from worktrial.gateway.budget import Budget
from worktrial.gateway.meter import Meter
from worktrial.gateway.script import Script, read_script
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream, resolve_upstream
from worktrial.store.run import RunFolder
from worktrial.store.trial import GradeFolder

if TYPE_CHECKING:
    from worktrial.gateway.server import Gateway

# Services share no status or words for refusing structured output, or images.
_MAY_MEAN_UNSUPPORTED = (400, 404, 415, 422, 500, 501)
_ABOUT_IMAGES = re.compile(r"(?i)image|multi.?modal|\bvision")


@dataclass(frozen=True)
class Judge:
    settings: JudgeSettings
    upstream: Upstream
    script: Script | None

    @classmethod
    def resolve(cls, settings: JudgeSettings, base: Path) -> "Judge":
        upstream = resolve_upstream(settings)
        if settings.script is None:
            return cls(settings, upstream, None)
        path = base / settings.script
        return cls(settings.model_copy(update={"script": str(path)}), upstream, read_script(path))

    def record(self) -> dict[str, Any]:
        return self.settings.model_dump(exclude_defaults=True)

    def digest(self) -> str:
        keys = {"model", "settings", "max_images"}
        facts = self.settings.model_dump(include=keys, exclude_defaults=True)
        script = self.script.model_dump(exclude_defaults=True) if self.script else None
        return digest_of([facts, self.upstream.base_url, script])


def judges_from(given: Sequence[Any], flag: str = "--judge") -> list[Judge]:
    """Each is a model's name, as from --judge, or its settings."""
    given = [{"model": one} if isinstance(one, str) else one for one in given]
    document = Document({"judge": given}, flags={"judge": flag})
    with document.blaming(("judge",)):
        settings = [document.validate(JudgeSettings, one, ("judge",)) for one in given]
        return [Judge.resolve(one, Path.cwd()) for one in settings]


def judges_named(run: RunFolder, names: Sequence[Any]) -> list[Judge]:
    """A judge that the run has had keeps its address, key, price and settings."""
    known = {one["model"]: one for plan in run.all_plans() for one in as_list(plan.judge or [])}
    return judges_from([known.get(n, n) if isinstance(n, str) else n for n in names])


def names_of(judges: Sequence[Judge]) -> list[str]:
    return judge_names([judge.settings.model for judge in judges])


def record_of(judges: Sequence[Judge]) -> dict[str, Any] | list[dict[str, Any]] | None:
    records = [judge.record() for judge in judges]
    return records[0] if len(records) == 1 else records or None


def judged_by(judges: Sequence[Judge], tasks: Sequence[Task]) -> list[Task]:
    """Another judge is another grader, so it is part of what a grade is keyed by."""
    needing = list(dict.fromkeys(task.id for task in tasks if task.needs_judge))
    if not needing:
        return list(tasks)
    if not judges:
        raise InputError(
            f"{first_few(needing)}: is graded by a judge. Name its model, with --judge "
            "PROVIDER/MODEL or with `judge:` in the experiment."
        )
    digests = [judge.digest() for judge in judges]
    return [
        replace(task, grading_digest=digest_of([task.grading_digest, *digests]))
        if task.needs_judge
        else task
        for task in tasks
    ]


class JudgeSession:
    """One judge's calls for one grade. They are kept with it, apart from the agent's."""

    def __init__(
        self, judge: Judge, gateway: "Gateway", budget: Budget, folder: GradeFolder, seat: str = ""
    ) -> None:
        """`seat` is its name on a panel."""
        self.name = seat or judge.settings.model
        self.max_images = judge.settings.max_images
        self._judge = judge
        self._gateway = gateway
        self._budget = budget
        self._folder = folder
        self._seat = seat or None
        self._traffic = TrafficLog(folder.traffic)
        self._status: int | None = None  # Of the latest call.
        self._takes_schemas = True

    async def ask(
        self,
        system: str,
        message: str,
        schema: dict[str, Any] | None,
        images: Sequence[Picture] = (),
    ) -> str:
        from worktrial.gateway.ask import ask

        judge, schema = self._judge, schema if self._takes_schemas else None
        meter = Meter(judge.upstream, Limits(), self._budget, self._record, self._traffic)
        meter.started = len(self._folder.calls())  # They are numbered through the whole grade.
        self._status, settings = None, judge.settings.settings
        reply = await ask(self._gateway, meter, system, message, settings, schema, images)
        if reply is not None and not meter.blocked:
            return reply
        why = meter.error or "its content filter stopped the reply"
        too_long = not meter.blocked and (is_too_long(why) or self._status == 413)
        if self._status in _MAY_MEAN_UNSUPPORTED and not meter.blocked:
            is_all_that_is_left = self._status in (400, 415, 422) and not (schema or too_long)
            if images and (_ABOUT_IMAGES.search(why) or is_all_that_is_left):
                self.max_images, self._takes_schemas = 0, True
                raise ImagesRefused("grader", f"the judge refused images ({why})", lasting=True)
            if schema and not too_long:
                self._takes_schemas = False
                return await self.ask(system, message, None, images)
        raise_if_unserved(meter)
        refusal = f"the judge turned the request down: {why}"
        raise (TooLong if too_long else JudgeRefused)("grader", refusal, lasting=True)

    def _record(self, call: Call) -> None:
        self._status = call.status
        self._folder.add_call(call.model_copy(update={"judge": self._seat}))


def sessions_of(
    judges: Sequence[Judge], gateway: "Gateway", budget: Budget, folder: GradeFolder
) -> list[JudgeSession]:
    """They share the folder, so ask one at a time."""
    seats = names_of(judges) if len(judges) > 1 else [""] * len(judges)
    pairs = zip(judges, seats, strict=True)
    return [JudgeSession(judge, gateway, budget, folder, seat) for judge, seat in pairs]


def raise_if_unserved(meter: Meter) -> None:
    """If the budget or the service kept the judge from answering."""
    if meter.cutoff == "budget":
        message = "the budget was spent before the judge was asked. Raise budget_usd."
        raise Fault("grader", message, lasting=True)
    if fault := meter.fault(ran_out_of_time=False):
        raise Fault(fault.kind, f"the judge: {fault}", lasting=fault.lasting)
