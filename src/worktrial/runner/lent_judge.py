"""Lends the judge to a grader that makes its own calls, and may swallow their errors."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path

from worktrial.core.errors import Fault, JudgeRefused
from worktrial.core.records import Call
from worktrial.core.settings import Limits
from worktrial.core.task import JudgeAccess
from worktrial.core.tree import digest_of
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.wire import Json
from worktrial.runner.services import Services
from worktrial.store.trial import GradeFolder


class _Requests(TrafficLog):
    """Knows which calls were tries at the same request."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.digests: dict[int, str] = {}

    def add_request(self, call: int, request: Json) -> None:
        self.digests[call] = digest_of(request)
        super().add_request(call, request)


@contextlib.asynccontextmanager
async def lend_judge(
    services: Services, folder: GradeFolder, other_models: Sequence[str]
) -> AsyncIterator[JudgeAccess]:
    """The judge answers a request for any model but those."""
    assert services.judge is not None and services.gateway is not None
    upstream = services.judge.upstream
    upstream = replace(upstream, maps_other_models=True, side_models=tuple(other_models))
    requests, calls = _Requests(folder.traffic), dict[int, Call]()

    def record(call: Call) -> None:
        calls[call.number] = call
        folder.add_call(call)

    meter = Meter(upstream, Limits(), services.progress.budget, record, requests)
    async with services.gateway.admit(meter):
        yield JudgeAccess(services.gateway.port, meter.key, upstream.model)
    if meter.cutoff == "budget":
        message = "the budget was spent before the judge was asked. Raise budget_usd."
        raise Fault("grader", message, lasting=True)
    if fault := meter.fault(ran_out_of_time=False):
        raise Fault(fault.kind, f"the judge: {fault}", lasting=fault.lasting)
    last_tries = {requests.digests.get(number): call for number, call in calls.items()}
    for call in last_tries.values():
        if call.outcome in ("failed", "unfinished"):
            raise Fault("model_api", f"the judge left a request unanswered: {call.error}")
    # One that was turned down may have been put again in another form.
    if meter.error and not meter.answered:
        message = f"the judge turned the request down: {meter.error}"
        raise JudgeRefused("grader", message, lasting=True)
