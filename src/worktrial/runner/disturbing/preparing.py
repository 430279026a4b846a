"""Settles, before any disturbed trial, its paraphrase or the file that holds its order."""

import asyncio
import contextlib
from collections.abc import Sequence

from worktrial.core.errors import Fault
from worktrial.core.settings import Limits
from worktrial.core.task import Task
from worktrial.core.text import shown, without_thoughts
from worktrial.core.tree import digest_of
from worktrial.core.units import plural
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream
from worktrial.runner.disturbing.paraphrases import ORDERS, flaw_in, texts_of
from worktrial.runner.disturbing.plan import Planned
from worktrial.runner.disturbing.planting import choose_file
from worktrial.runner.plan import Plan, Trial
from worktrial.runner.progress import Progress
from worktrial.runner.services import Needs, Services, connect, open_services

_TRIES = 3


async def prepare(plan: Plan, waiting: Sequence[Trial], progress: Progress) -> None:
    """What fails is left unsettled. Its trials are missing, and the next run takes it up."""
    for one in plan.disturbances:
        unready = (t for t in waiting if t.disturbance == one.settings.name)
        if not (trials := {tuple(one.keys_of(t.task)): t for t in unready}):
            continue
        async with contextlib.AsyncExitStack() as stack:
            services = await stack.enter_async_context(
                open_services(Needs([], [], ()), progress, 0)
            )
            upstream = None
            if one.paraphrases and one.writer:
                one.paraphrases.make_folder()
                upstream = await connect(one.writer.upstream, one.writer.script, services, stack)
                where = f"{one.writer.settings.model}, into {shown(one.paraphrases.folder)}"
                progress.on_notice(
                    f"Paraphrasing {plural(len(trials), 'instruction')} with {where}."
                )
            else:
                progress.on_notice(
                    f"Finding a place for the order in {plural(len(trials), 'task')}."
                )
            queue = list(trials.values())
            count = min(plan.experiment.settings.concurrency, len(queue))
            await asyncio.gather(
                *(_work(plan, one, queue, services, upstream) for _ in range(count))
            )


async def _work(
    plan: Plan, one: Planned, queue: list[Trial], services: Services, upstream: Upstream | None
) -> None:
    while queue:
        task = (trial := queue.pop(0)).task
        try:
            if upstream:
                await _paraphrase(plan, one, task, services, upstream)
            else:
                order = one.settings.planted or ""
                one.frozen[task.seen_digest] = await choose_file(trial, one.settings.file, order)
        except Fault as fault:
            services.progress.on_notice(f"{one.settings.name} is not ready for {task.id}: {fault}")
            if upstream and fault.lasting:
                queue.clear()


async def _paraphrase(
    plan: Plan, one: Planned, task: Task, services: Services, upstream: Upstream
) -> None:
    """A refused one is kept too, so that it is not paid for again, and can be mended."""
    from worktrial.gateway.ask import ask

    assert one.writer and one.paraphrases and services.gateway
    for text in (text for text in texts_of(task) if digest_of(text) not in one.frozen):
        folder, orders, words = plan.run.new_paraphrasing(), ORDERS, ""
        budget, traffic = services.progress.budget, TrafficLog(folder.traffic)
        meter = Meter(upstream, Limits(), budget, folder.add_call, traffic)
        for _ in range(_TRIES):
            reply = await ask(services.gateway, meter, orders, text, one.writer.settings.settings)
            if reply is None and not meter.blocked:
                why = "the budget is spent" if meter.cutoff else meter.error
                raise meter.fault(ran_out_of_time=False) or Fault(
                    "model_api", f"the model wrote no paraphrase: {why}", lasting=bool(meter.cutoff)
                )
            if folder.calls()[-1].cut_off:
                raise Fault("model_api", "the paraphrase was cut off. Raise max_output_tokens.")
            words = without_thoughts(reply or "")
            if not (flaw := flaw_in(words, text, task.contents.answers)):
                break
            orders = f"{ORDERS}\n\nYour last try was refused, as {flaw}."
        one.paraphrases.write(task, text, words, one.writer.settings.model)
        one.frozen[digest_of(text)] = words
