"""Lends the judge to a grader that makes its own calls, and may swallow their errors."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from worktrial.core.errors import Fault, JudgeRefused
from worktrial.core.settings import Limits
from worktrial.core.task import JudgeAccess
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.runner.judge import raise_if_unserved
from worktrial.runner.services import Services
from worktrial.store.trial import GradeFolder


@contextlib.asynccontextmanager
async def lend_judge(
    services: Services, folder: GradeFolder, other_models: Sequence[str]
) -> AsyncIterator[JudgeAccess]:
    """The judge answers a request for any model but those."""
    assert services.judge is not None and services.gateway is not None
    upstream = services.judge.upstream
    upstream = replace(upstream, maps_other_models=True, side_models=tuple(other_models))
    budget, traffic = services.progress.budget, TrafficLog(folder.traffic)
    meter = Meter(upstream, Limits(), budget, folder.add_call, traffic)
    async with services.gateway.admit(meter):
        yield JudgeAccess(services.gateway.port, meter.key, upstream.model)
    raise_if_unserved(meter)
    if meter.left_waiting:
        raise Fault("model_api", "the judge left a request unanswered")
    # One that was turned down may have been put again in another form.
    if meter.error and not meter.answered:
        message = f"the judge turned the request down: {meter.error}"
        raise JudgeRefused("grader", message, lasting=True)
