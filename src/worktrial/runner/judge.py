"""The model that `judge` checks ask: which it is, and its account for one grade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from worktrial.core.agent import JudgeSettings
from worktrial.core.errors import Fault, InputError, JudgeRefused, first_few
from worktrial.core.settings import Limits
from worktrial.core.task import Task
from worktrial.core.tree import digest_of
from worktrial.gateway.budget import Budget
from worktrial.gateway.meter import Meter
from worktrial.gateway.script import Script, read_script
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream, resolve_upstream
from worktrial.store.trial import GradeFolder

if TYPE_CHECKING:
    from worktrial.gateway.server import Gateway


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


class JudgeSitting:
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

    async def ask(self, system: str, message: str) -> str:
        from worktrial.gateway.ask import ask

        judge = self._judge
        meter = Meter(judge.upstream, Limits(), self._budget, self._folder.add_call, self._traffic)
        meter.started = self._calls  # Calls are numbered through the whole grade.
        reply = await ask(self._gateway, meter, system, message, judge.settings.settings)
        self._calls = meter.started
        if reply is not None:
            return reply
        raise_if_unserved(meter)
        raise JudgeRefused(
            "grader", f"the judge turned the request down: {meter.error}", lasting=True
        )


def raise_if_unserved(meter: Meter) -> None:
    """If the budget or the service kept the judge from answering."""
    if meter.cutoff == "budget":
        message = "the budget was spent before the judge was asked. Raise budget_usd."
        raise Fault("grader", message, lasting=True)
    if fault := meter.fault(ran_out_of_time=False):
        raise Fault(fault.kind, f"the judge: {fault}", lasting=fault.lasting)
