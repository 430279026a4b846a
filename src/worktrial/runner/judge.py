"""The model that `judge` checks ask: which it is, and its account for one grade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from worktrial.core.agent import JudgeSettings
from worktrial.core.errors import Fault, InputError, JudgeRefused, first_few
from worktrial.core.records import Call
from worktrial.core.settings import Limits
from worktrial.core.task import Task
from worktrial.core.tree import digest_of
from worktrial.gateway.blame import is_too_long
from worktrial.gateway.budget import Budget
from worktrial.gateway.meter import Meter
from worktrial.gateway.script import Script, read_script
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream, resolve_upstream
from worktrial.store.trial import GradeFolder

if TYPE_CHECKING:
    from worktrial.gateway.server import Gateway

# Services share no status or words for refusing structured output.
_MAY_MEAN_NO_SCHEMAS = (400, 404, 422, 500, 501)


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
        facts = self.settings.model_dump(include={"model", "settings"}, exclude_defaults=True)
        script = self.script.model_dump(exclude_defaults=True) if self.script else None
        return digest_of([facts, self.upstream.base_url, script])


def judged_by(judge: Judge | None, tasks: Sequence[Task]) -> list[Task]:
    """Another judge is another grader, so it is part of what a grade is keyed by."""
    needing = list(dict.fromkeys(task.id for task in tasks if task.needs_judge))
    if not needing:
        return list(tasks)
    if judge is None:
        raise InputError(
            f"{first_few(needing)}: is graded by a judge. Name its model, with --judge "
            "PROVIDER/MODEL or with `judge:` in the experiment."
        )
    digest = judge.digest()
    return [
        replace(task, grading_digest=digest_of([task.grading_digest, digest]))
        if task.needs_judge
        else task
        for task in tasks
    ]


class JudgeSession:
    """The judge's calls for one grade. They are kept with it, apart from the agent's."""

    def __init__(
        self, judge: Judge, gateway: "Gateway", budget: Budget, folder: GradeFolder
    ) -> None:
        self._judge = judge
        self._gateway = gateway
        self._budget = budget
        self._folder = folder
        self._traffic = TrafficLog(folder.traffic)
        self._calls = 0
        self._status: int | None = None  # Of the latest call.
        self._takes_schemas = True

    async def ask(self, system: str, message: str, schema: dict[str, Any] | None) -> str:
        from worktrial.gateway.ask import ask

        judge, schema = self._judge, schema if self._takes_schemas else None
        meter = Meter(judge.upstream, Limits(), self._budget, self._record, self._traffic)
        meter.started = self._calls  # Calls are numbered through the whole grade.
        reply = await ask(self._gateway, meter, system, message, judge.settings.settings, schema)
        self._calls = meter.started
        if reply is not None and not meter.blocked:
            return reply
        is_about_the_text = meter.blocked or is_too_long(meter.error or "")
        if schema and self._status in _MAY_MEAN_NO_SCHEMAS and not is_about_the_text:
            self._takes_schemas = False
            return await self.ask(system, message, None)
        raise_if_unserved(meter)
        why = meter.error or "its content filter stopped the reply"
        raise JudgeRefused("grader", f"the judge turned the request down: {why}", lasting=True)

    def _record(self, call: Call) -> None:
        self._status = call.status
        self._folder.add_call(call)


def raise_if_unserved(meter: Meter) -> None:
    """If the budget or the service kept the judge from answering."""
    if meter.cutoff == "budget":
        message = "the budget was spent before the judge was asked. Raise budget_usd."
        raise Fault("grader", message, lasting=True)
    if fault := meter.fault(ran_out_of_time=False):
        raise Fault(fault.kind, f"the judge: {fault}", lasting=fault.lasting)
