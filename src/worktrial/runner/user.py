"""The model that plays a task's user: which it is, and its account for one try."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from worktrial.core.app import Chat, SimulatedUser, Tool, UserRefused, UserUnserved
from worktrial.core.settings import Limits
from worktrial.core.task import Task
from worktrial.core.trajectory import Observation, Step
from worktrial.gateway.budget import Budget
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.runner.judge import Judge
from worktrial.runner.systems import System
from worktrial.store.trial import TryFolder

if TYPE_CHECKING:
    from worktrial.gateway.server import Gateway


def needs_user(task: Task, system: System | None) -> bool:
    meets_user = system is not None and system.harness.traits.meets_user
    return meets_user and isinstance(task.user, SimulatedUser)


class UserChat(Chat):
    """Its calls are kept in the try's folder, apart from the agent's."""

    def __init__(
        self,
        model: Judge,
        gateway: "Gateway",
        budget: Budget,
        folder: TryFolder,
        system: str,
        tools: Sequence[Tool],
    ) -> None:
        from worktrial.gateway.thread import Thread

        folder.user.path.mkdir(exist_ok=True)
        traffic = TrafficLog(folder.user.traffic)
        self._gateway = gateway
        self._meter = Meter(model.upstream, Limits(), budget, folder.user.add_call, traffic)
        self._thread = Thread(gateway, self._meter, system, model.settings.settings, tools)

    def forget_last_message(self) -> None:
        self._thread.forget_last_message()

    async def send(self, told: str | Sequence[Observation]) -> Step:
        meter = self._meter
        meter.blocked = False
        async with self._gateway.admit(meter):
            step = await self._thread.send(told)
        if step and not meter.blocked:
            return step
        if meter.cutoff == "budget":
            message = "the budget was spent before the user could answer. Raise budget_usd."
            raise UserUnserved("user", message, lasting=True)
        if fault := meter.fault(ran_out_of_time=False):
            raise UserUnserved("user", f"the user: {fault}", lasting=fault.lasting)
        why = meter.error or "its content filter stopped the reply"
        raise UserRefused("user", f"the user's model turned the request down: {why}")
