"""`vote`: a model says which of two systems did better work on one task, for many pairs."""

import asyncio
import heapq
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.core.conversation import CONVERSATION_FILE, Conversation
from worktrial.core.errors import Fault, InputError
from worktrial.core.plan import PlanRecord, TrialRecord
from worktrial.core.records import Record, SealedSubmission, Spend, now
from worktrial.core.settings import as_list
from worktrial.core.text import shown
from worktrial.core.units import format_usd, plural
from worktrial.files.anonymous.names import Names
from worktrial.runner.ballots import Pair, view_of_work
from worktrial.runner.experiment import DEFAULT_CONCURRENCY
from worktrial.runner.judge import Judge, JudgeSession, judges_named
from worktrial.runner.progress import Progress
from worktrial.runner.services import Needs, Services, open_services
from worktrial.store.labels import label_order
from worktrial.store.model_votes import ModelVote, add_model_vote, model_votes_in
from worktrial.store.reviews import Side, votes_in
from worktrial.store.run import RunFolder
from worktrial.store.trial import TryFolder


@dataclass(frozen=True)
class VoteOptions:
    run: Path
    judge: str | Mapping[str, Any] | None  # By default, the run's own.
    sample: int
    budget_usd: float | None = None
    concurrency: int | None = None


class Voted(Record):
    run: str
    judge: str
    pairs: int  # In the sample.
    voted: int  # Of those, now or before.
    missing: int
    why_missing: str | None
    cost_usd: float | None  # Of all the models' votes on this run.

    def in_words(self) -> str:
        rate = shlex.join(["worktrial", "analyze", "ratings", self.run, "--voter", self.judge])
        return (
            f"{self.judge} has voted on {self.voted:,} of {plural(self.pairs, 'pair')}. This run's "
            f"votes: {format_usd(self.cost_usd)}."
            + f" The rest are missing: {self.why_missing}" * bool(self.missing)
            + f"\nFor the ratings: {rate}" * bool(self.voted)
        )


class _Work(NamedTuple):
    trial: TrialRecord
    folder: TryFolder
    sealed: SealedSubmission

    @property
    def side(self) -> Side:
        trial, sealed = self.trial, self.sealed
        return Side(
            trial=trial.id, system=trial.system, submission_digest=sealed.digest, files=sealed.files
        )


async def vote(options: VoteOptions, progress: Progress) -> Voted:
    run = RunFolder.open(options.run)
    with run.writing():
        run.notes.queue(())
        plan = run.current_plan()
        judge, pairs = _judge(run, plan, options), _sample(run, plan, options.sample)
        digest = judge.digest()
        earlier = (v for v in model_votes_in(run) if v.judge_digest == digest)
        done = {(v.left.trial, v.right.trial) for v in earlier if v.for_left is not None}
        waiting = [(a, b) for a, b in pairs if (a.trial.id, b.trial.id) not in done]
        progress.run, progress.budget.limit_usd = run.path, options.budget_usd
        spends = partial(run.model_votes.spends, lambda call: call)
        progress.budget.spent_usd = sum(spend.cost_usd or 0.0 for spend in spends())
        progress.begin(len(pairs), len(pairs) - len(waiting))
        progress.on_notice(f"{plural(len(waiting), 'pair')} to vote on, each in both orders.")
        needs = Needs([], [], [judge], asks_judges=bool(waiting))
        async with open_services(needs, progress, retries=0) as services:
            run.model_votes.path.mkdir(exist_ok=True)
            poll = _Poll(run, plan, services, judge, iter(waiting))
            count = min(options.concurrency or DEFAULT_CONCURRENCY, len(waiting))
            await asyncio.gather(*(poll.work() for _ in range(count)))
        return Voted(
            run=shown(run.path),
            judge=judge.settings.model,
            pairs=len(pairs),
            voted=progress.done,
            missing=len(pairs) - progress.done,
            why_missing=poll.halted or poll.failure,
            cost_usd=Spend.total(spends()).cost_usd,
        )


def _judge(run: RunFolder, plan: PlanRecord, options: VoteOptions) -> Judge:
    own = as_list(plan.judge or [])
    if options.judge is None and len(own) != 1:
        raise InputError("--judge: name the one model that is to vote, such as openai/gpt-5.5.")
    (judge,) = judges_named(run, [options.judge] if options.judge else own)
    if options.budget_usd is not None and not options.budget_usd > 0:
        raise InputError("--budget-usd: should be more than 0.")
    if options.budget_usd and judge.upstream.unpriced():
        raise InputError(
            f"--budget-usd: {judge.settings.model} has no known price, so a budget could not hold. "
            "Give it a `price` as the run's judge, or limit the cost with --sample."
        )
    return judge


def _sample(run: RunFolder, plan: PlanRecord, count: int) -> list[tuple[_Work, _Work]]:
    """The order is fixed, so a larger sample keeps a smaller one's pairs."""
    works, rivals = {}, defaultdict(list)
    for trial in sorted(plan.trials, key=lambda trial: trial.id):
        for last in run.trial(trial).tries()[-1:]:
            if (record := last.record()) and record.submission:
                works[trial.id] = _Work(trial, last, record.submission)
                rivals[trial.task_key, trial.repeat].append(trial.id)
    by_people = {
        (min(ids), max(ids))
        for vote in votes_in(run)
        if not vote.not_blind
        for ids in [(vote.left.trial, vote.right.trial)]
    }
    every = by_people.union(*(combinations(ids, 2) for ids in rivals.values()))
    known = ((works[a], works[b]) for a, b in every if a in works and b in works)
    run_id = run.id

    def place(pair: Sequence[_Work]) -> tuple[int, float]:
        """People's first, which check the model. Then each task once, before any again."""
        ids = pair[0].trial.id, pair[1].trial.id
        return 0 if ids in by_people else pair[0].trial.repeat, label_order(run_id, " ".join(ids))

    some = (pair for pair in known if any(work.sealed.size for work in pair))
    if not (pairs := heapq.nsmallest(count, some, key=place)):
        raise InputError(
            f"{shown(run.path)}: no task has work by two systems, so there is nothing to vote on. "
            "Run two or more agents on the same tasks."
        )
    return pairs


@dataclass
class _Poll:
    run: RunFolder
    plan: PlanRecord
    services: Services
    judge: Judge  # As it was named. That of `services` has the address at which it is reached.
    queue: Iterator[tuple[_Work, _Work]]
    halted: str | None = None
    failure: str | None = None

    async def work(self) -> None:
        progress = self.services.progress
        while not self.halted and (pair := next(self.queue, None)):
            try:
                add_model_vote(self.run, cast := await self._vote(*pair))
                failure = cast.failure if cast.for_left is None else None
            except Fault as fault:
                failure = str(fault)
                if fault.lasting:  # The others would fare no better.
                    spent = "the budget is spent. Raise --budget-usd."
                    self.halted = spent if progress.budget.is_spent else failure
            if failure is None:
                progress.done += 1
            else:
                progress.missing += 1
                self.failure = self.failure or f"on {pair[0].trial.task}, {failure}"

    async def _vote(self, left: _Work, right: _Work) -> ModelVote:
        services = self.services
        assert services.gateway is not None
        converses, trees, told = self.plan.tasks_by_key[left.trial.task_key].converses, [], []
        for work in (left, right):
            files = await asyncio.to_thread(work.folder.submission.verified, work.sealed.digest)
            if files is None:
                path = shown(work.folder.submission.path)
                raise Fault("grader", f"{path} was changed after it was sealed. Restore it.")
            trees.append(files)
            if converses and (talk := files.find(CONVERSATION_FILE)):
                told.append(Conversation.read(talk.source).instruction)
            elif work.folder.prompt.exists():
                told.append(work.folder.prompt.read_text(errors="replace"))
        names = Names.of(self.plan.systems).for_task(told)
        images = self.judge.settings.max_images // 2
        views = [await view_of_work(files, converses, images, names) for files in trees]
        folder, budget = self.run.model_votes.new(), services.progress.budget
        session = JudgeSession(services.judges[0], services.gateway, budget, folder)
        # One system may have been told more, such as how to submit, which would mark it.
        pair = Pair(session, names.hide(min(told, key=len, default="")), *views)
        return ModelVote(
            **await pair.outcome(),
            time=now(),
            judge=self.judge.settings.model,
            judge_digest=self.judge.digest(),
            scripted=folder.spend().scripted,
            task=left.trial.task,
            left=left.side,
            right=right.side,
            lengths=(len(pair.left.text), len(pair.right.text)),
            not_shown=(*pair.left.gaps, *pair.right.gaps),
        )
