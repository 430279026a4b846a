"""The researcher's tools, as an MCP bridge and a command: its only way out of its sandbox.

Their answers are brief, since it pays for what it reads.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator

from mcp.server.mcpserver.exceptions import ToolError

from worktrial.contrib.evaluators.format import Audit
from worktrial.contrib.evaluators.frozen import Blocked
from worktrial.contrib.evaluators.research.drafts import Proposal
from worktrial.contrib.evaluators.research.panel import LiveOutcome
from worktrial.contrib.evaluators.research.workspace import Workspace
from worktrial.contrib.evaluators.session import DomainScore
from worktrial.plugins import InputError, Sandbox, Tree
from worktrial.plugins.agents import BridgeServer
from worktrial.plugins.host import cancel_and_wait
from worktrial.plugins.records import TrialFolder, TrialResult
from worktrial.plugins.runs import Budget
from worktrial.plugins.text import (
    first_few,
    format_duration,
    format_usd,
    plural,
    printable,
    shorten,
    suggest,
)

_MAX_PROBLEMS, _MAX_OVERRIDE = 20, 2000
_Work = Callable[[], Awaitable[Iterable[str]]]
_MAX_TASKS, _MAX_FILES, _MAX_TEXT = 200, 5, 2000
_COMMAND = """\
import json, sys, urllib.request
def ask(method, **params):
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(%r, json.dumps(call).encode()))["result"]
tools = {tool["name"]: tool for tool in ask("tools/list")["tools"]}
def usage(name):
    known = "".join(" [%%s=...]" %% key for key in tools[name]["inputSchema"]["properties"])
    return "research %%s%%s\\n%%s" %% (name, known, tools[name]["description"])
name = "".join(sys.argv[1:2])
if name not in tools:
    sys.exit("\\n\\n".join(map(usage, tools)))
given = [word.lstrip("-").partition("=") for word in sys.argv[2:]]
if not all(sign and key in tools[name]["inputSchema"]["properties"] for key, sign, _ in given):
    sys.exit(usage(name))
result = ask("tools/call", name=name, arguments={key: value for key, _, value in given})
if result.get("isError"):
    sys.exit(result["content"][0]["text"])
print(result["content"][0]["text"])
"""


class Tools:
    def __init__(self, workspace: Workspace, inference: Budget, seconds: float) -> None:
        self._workspace, self._inference, self._seconds = workspace, inference, seconds
        self._turn = asyncio.Lock()
        self._working: set[asyncio.Task[str]] = set()
        self.breakdown: OSError | None = None  # The host's own trouble, which stops the study.

    @contextlib.asynccontextmanager
    async def open(self, sandbox: Sandbox, cwd: str) -> AsyncIterator[BridgeServer]:
        """Leaving ends whatever is still being done: no pilot or freeze outlives the deadline."""
        self._sandbox, self._output = sandbox, f"{cwd}/output"
        self._ends = asyncio.get_running_loop().time() + self._seconds
        tools: list[Callable[..., Awaitable[str]]]
        tools = [self.status, self.pilot, self.answers, self.audit, self.freeze]
        try:
            yield BridgeServer("research", tools)
        finally:
            await cancel_and_wait(*self._working)

    async def status(self) -> str:
        """Say what is left of your budgets and your time, and whether the draft loads."""
        budget = self._inference
        seconds = max(self._ends - asyncio.get_running_loop().time(), 0)
        left = (
            f"Left: {format_usd(max((budget.limit_usd or 0) - budget.spent_usd, 0))} for your own "
            f"calls, {format_usd(self._workspace.pilots_left_usd)} for pilots, and "
            f"{format_duration(seconds)}. The frozen evaluator may spend "
            f"{format_usd(self._workspace.inputs.study.settings.candidate_usd)} on each system."
        )

        async def work() -> Iterable[str]:
            draft = await self._draft()
            sizes = (f"{d.name}: {plural(len(d.tasks), 'task')}" for d in draft.evaluator.domains)
            return [f"The draft loads ({', '.join(sizes)}).", *self._workspace.unfinished(draft)]

        if self._turn.locked():
            return f"{left}\nAn earlier call is still at work."
        try:
            return f"{left}\n{await self._do(work)}"
        except ToolError as problems:
            return f"{left}\n{problems}"

    async def pilot(self, tasks: str = "*", candidates: str = "*") -> str:
        """Run the draft on the development candidates, and give their scores task by task.

        `tasks` and `candidates` are names or patterns, with commas between them. If the call
        times out, the pilot goes on: call again for its results.
        """

        async def work() -> Iterable[str]:
            outcome = await self._workspace.pilot(await self._draft(), tasks, candidates)
            told, left = list(pilot_in_words(outcome)), self._workspace.pilots_left_usd
            if left == 0:
                return [*told, "\nThe budget for pilots is spent. No more model calls are made."]
            return [*told, f"\nLeft for pilots: {format_usd(left)}."]

        return await self._do(work)

    async def answers(self, task: str) -> str:
        """Show what each candidate answered to one piloted task, and why it got its score."""

        async def work() -> Iterable[str]:
            draft = await self._draft()
            if task not in draft.tasks:
                raise InputError(f"The draft has no task '{task}'. {suggest(task, draft.tasks)}")
            plan, piloted = await self._workspace.piloted(draft)
            trials = {trial.record.id: trial for trial in plan.trials()}
            lines: list[str] = []
            for result in (result for result in piloted if result.task == task):
                trial = trials[result.trial]
                folder = plan.run.trial(trial.record)
                lines += answer_in_words(result, folder, trial.task.grading_digest)
            return lines or [f"{task} has not been piloted as the draft now stands."]

        return await self._do(work)

    async def audit(self) -> str:
        """Look for defects in the draft and in its pilots. It spends nothing."""

        async def work() -> Iterable[str]:
            draft = await self._draft()
            return [
                *audit_in_words(await self._workspace.audit(draft)),
                *self._workspace.unfinished(draft),
            ]

        return await self._do(work)

    async def freeze(self, override: str = "") -> str:
        """Audit the draft and make it final. This can be done once.

        A defect blocks it, unless `override` says why it should not. That goes on the record.
        """

        async def work() -> Iterable[str]:
            try:
                frozen = await self._workspace.freeze(
                    await self._draft(), shorten(override, _MAX_OVERRIDE)
                )
            except Blocked as blocked:
                mend = "Not frozen. Mend the defects, or give `override` a reason."
                raise InputError(*audit_in_words(blocked.audit), mend) from None
            done = f"Frozen as {frozen.digest[:12]}. Your work is done: stop now."
            return [*audit_in_words(frozen.audit), done]

        return await self._do(work)

    async def _draft(self) -> Proposal:
        if self._workspace.folder.is_frozen:
            raise InputError("The evaluator is frozen, and cannot be changed. Stop now.")
        return await self._workspace.fetch_draft(self._sandbox, self._output)

    async def _do(self, work: _Work) -> str:
        """In a task of its own, since some harnesses give up on a call long before a pilot ends."""
        task = asyncio.create_task(self._in_turn(work))
        self._working.add(task)
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def _forget(self, task: asyncio.Task[str]) -> None:
        self._working.discard(task)
        if not task.cancelled():
            task.exception()  # Or one that no caller waits for any more would be logged.

    async def _in_turn(self, work: _Work) -> str:
        async with self._turn:
            try:
                return self._workspace.as_seen("\n".join(await work()))
            except InputError as error:
                told = "\n".join(shorten(p, 2000) for p in error.problems[:_MAX_PROBLEMS])
                raise ToolError(self._workspace.as_seen(told)) from None
            except OSError as error:
                self.breakdown = error
                raise ToolError(f"The host has failed: {error.strerror}. Stop now.") from None


def pilot_in_words(outcome: LiveOutcome) -> Iterator[str]:
    for system in outcome.systems:
        own = [result for result in outcome.results if result.system == system.system]
        yield (
            f"{system.system}: {'; '.join(map(_domain_in_words, system.domains))}. "
            f"It cost {format_usd(system.cost_usd)}, and {sum(r.cut_off > 0 for r in own)} of "
            f"{plural(len(own), 'answer')} were cut off."
        )
    cells = {(result.task, result.system): result for result in outcome.results}
    tasks = sorted({result.task for result in outcome.results})
    names = [system.system for system in outcome.systems]
    if tasks:
        yield "\n" + "\t".join(["task", *names])
    for task in tasks[:_MAX_TASKS]:
        yield "\t".join([task, *(_cell(cells.get((task, name))) for name in names)])
    if len(tasks) > _MAX_TASKS:
        yield f"And {len(tasks) - _MAX_TASKS:,} more. To see those, pilot them alone, at no cost."


def _domain_in_words(domain: DomainScore) -> str:
    done = f"{domain.tasks:,} of {plural(domain.tasks_planned, 'task')}"
    if domain.score is None or domain.score_interval is None:
        return f"{domain.domain} has no score, with {done}"
    low, high = domain.score_interval
    return f"{domain.domain} {domain.score:.3f} ({low:.2f} to {high:.2f}) on {done}"


def _cell(result: TrialResult | None) -> str:
    if result is None or result.score is None:
        return f"{result.fault} fault" if result and result.fault else "-"
    ending = "cut off" if result.cut_off else result.stop if result.stop != "finished" else None
    return f"{result.score:.2f}" + (f" ({ending})" if ending else "")


def answer_in_words(result: TrialResult, folder: TrialFolder, grading_digest: str) -> Iterator[str]:
    yield f"## {result.system}: {_cell(result)}, {result.output_tokens or 0:,} output tokens"
    state = folder.state(grading_digest)
    # Other faults are the operator's business, and their words may name a server or a key's place.
    if result.fault in ("task", "grader"):
        yield shorten(result.fault_message or "", _MAX_TEXT)
    for check in state.grade.checks if state.grade else ():
        yield f"{check.name}: {shorten(check.reason, _MAX_TEXT)}"
    if state.last_try and state.last_try.submission:
        files = Tree.scan(folder.tries()[-1].submission.path).files()
        for entry in files[:_MAX_FILES]:
            with entry.source.open("rb") as file:
                beginning = file.read(_MAX_TEXT // 2)
                file.seek(max(entry.size - _MAX_TEXT // 2, len(beginning)))
                gap = b" [...] " if file.tell() > len(beginning) else b""
                text = (beginning + gap + file.read()).decode(errors="replace")
            yield f"--- {entry.path}\n{printable(text)}"
        if rest := [entry.path for entry in files[_MAX_FILES:]]:
            yield f"--- It also left {first_few(rest, 20)}."


def audit_in_words(audit: Audit) -> Iterator[str]:
    for finding in audit.findings:
        yield f"{finding.check}: {finding.status.replace('_', ' ')}. {finding.message}"


def research_command(url: str) -> str:
    return _COMMAND % url
