"""The task format `tau`: finds a checkout's tasks, and turns each into a `Task`."""

import asyncio
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field

from worktrial.contrib.tau.checkout import TauBench, checkout_at
from worktrial.contrib.tau.trial import Reward, Rules, TauApp
from worktrial.contrib.tau.worker import Worker, install
from worktrial.plugins import (
    AppDied,
    ConversationDriver,
    Fault,
    FormatSettings,
    Hidden,
    InputDriver,
    InputError,
    Limits,
    LoadOptions,
    SimulatedUser,
    Solution,
    Task,
    WeightedCheck,
    digest_of,
)
from worktrial.plugins.cli import Flags
from worktrial.plugins.files import as_list
from worktrial.plugins.host import registry
from worktrial.plugins.sandboxes import MOUNTS, open_sandbox
from worktrial.plugins.tasks import (
    NO_FILES,
    FoundTask,
    Search,
    Source,
    TaskContents,
)
from worktrial.plugins.text import shown, suggest

_Names = Annotated[list[str], BeforeValidator(as_list)]
_DRIVER = ConversationDriver(InputDriver())
_MEND = "These are the task's own listed actions, so leave it out, or update the checkout."


class TauSettings(FormatSettings):
    """An experiment's `tau` key: which of a checkout's tasks are taken."""

    key: ClassVar[str] = "tau"

    domain: _Names = Field(default_factory=list)
    split: _Names = Field(default_factory=list)

    def completed(self, base: Path, flags: Flags) -> Self:
        given = {key: list(flags.get(f"tau-{key}", ())) for key in ("domain", "split")}
        return self.model_copy(update={key: names for key, names in given.items() if names})


class TauFormat:
    settings_model = TauSettings
    source_in_words = "a checkout of τ-bench"

    def __init__(self, settings: TauSettings) -> None:
        self._settings = settings

    def tasks_in(self, source: Source, search: Search) -> list[FoundTask] | None:
        if not isinstance(source, Path) or (checkout := checkout_at(source)) is None:
            return None
        found: dict[str, FoundTask] = {}
        for split in self._chosen(checkout, is_stored=search.stored_names is not None):
            for name, theirs in split.tasks.items():
                task = _OneTask(f"{checkout.name}-{split.domain}/{name}", theirs, split)
                found.setdefault(task.id, FoundTask(task.id, source, "tau", task))
        if not found:
            raise InputError(f"{shown(source / checkout.domains_folder)}: holds no task.")
        return list(found.values())

    def finish(self) -> None:
        pass

    def _chosen(self, checkout: TauBench, is_stored: bool) -> list["_Split"]:
        """A stored run may have gathered tasks of several domains and splits over time."""
        known, asked = checkout.domains(), self._settings
        usual = [domain for domain in checkout.usual_domains if domain in known]
        domains = known if is_stored else asked.domain or usual or known
        _check_names(checkout, "domain", domains, known)
        splits = {domain: checkout.splits(domain) for domain in domains}
        names = sorted({name for its in splits.values() for name in its})
        wanted = asked.split or [checkout.usual_split]
        if is_stored:
            wanted = [*wanted, *names]
        elif names:
            _check_names(checkout, "split", wanted, names)
        return [
            _Split(checkout, domain, name, splits[domain][name])
            for domain in domains
            for name in wanted
            if name in splits[domain]
        ]


def _check_names(checkout: TauBench, kind: str, names: list[str], known: list[str]) -> None:
    for name in [name for name in names if name not in known]:
        where = shown(checkout.root)
        raise InputError(f"--tau-{kind}: {where} has no {kind} '{name}'. {suggest(name, known)}")


@dataclass(frozen=True)
class _Described:
    worker: Worker
    domain: dict[str, Any]
    tasks: Mapping[str, dict[str, Any]]
    seen_digest: str  # Of the tools and their data.
    code_digest: str


@dataclass
class _Split:
    checkout: TauBench
    domain: str
    name: str
    tasks: Mapping[str, str]
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _known: _Described | InputError | None = None

    async def described(self, options: LoadOptions) -> _Described:
        """One sandbox serves all its tasks."""
        async with self._lock:
            try:
                self._known = self._known or await self._describe(options)
            except (AppDied, Fault, InputError) as failure:
                where = f"{shown(self.checkout.root)}: the domain {self.domain} does not load"
                self._known = InputError(f"{where}: {self._explained(failure)}")
        if isinstance(self._known, InputError):
            raise self._known
        return self._known

    def _explained(self, failure: Exception) -> str:
        if not isinstance(failure, AppDied):
            return str(failure)
        why = str(failure).rpartition(" | ")[2].replace(f"{MOUNTS}/tau-checkout/", "")
        return f"{why}. Restore the checkout with git, or choose another --tau-domain."

    async def _describe(self, options: LoadOptions) -> _Described:
        assert options.provider is not None
        files = await asyncio.to_thread(self.checkout.files, self.domain)
        mounts = await install(files, options.notify)
        worker = Worker(self.checkout.name, self.domain, self.name, mounts)
        async with worker.open(partial(open_sandbox, options.provider), Limits()) as ask:
            domain = await ask("describe")
            tasks = {name: await ask("task", name=name) for name in self.tasks.values()}
        # Each task is known by its own part of the lists, so that mending one reruns no other.
        code = {e.path: e.sha256 for e in files.files() if not _lists_tasks(Path(e.path))}
        seen = {p: code[p] for p in code if {self.domain, "environment"} & set(p.split("/"))}
        return _Described(worker, domain, tasks, digest_of(seen), digest_of(code))


def _lists_tasks(path: Path) -> bool:
    return path.name.startswith(("tasks", "split_tasks")) and path.parent.name != "data_model"


@dataclass(frozen=True)
class _OneTask:
    id: str
    their_id: str
    split: _Split

    async def load(self, folder: Path, options: LoadOptions) -> list[Task]:
        labels = {"domain": self.split.domain}
        labels |= {} if self.id.endswith(self.their_id) else {"tau_id": self.their_id}
        make = partial(Task, self.id, "tau", folder, driver=_DRIVER, labels=labels)
        if options.provider is None:  # It is only to be listed, and nothing may run.
            return [make("", checks=(), seen_digest="", grading_digest="")]
        described = await self.split.described(options)
        domain, task = described.domain, described.tasks[self.their_id]
        if "problem" in task:
            raise InputError(f"{self.id}: {task['problem']}. Choose others with --only-task.")
        rules = Rules(domain["max_steps"], domain.get("max_errors"))
        app = TauApp(described.worker, task["whole"], rules)
        stops = domain.get("stops", SimulatedUser.stops)
        user = SimulatedUser(task["goal"], task["orders"], domain["greeting"], stops, False)
        return [
            make(
                domain["instruction"],
                checks=(WeightedCheck("reward", Reward(app)), *_judged(task.get("assertions"))),
                seen_digest=digest_of(
                    [described.seen_digest, domain, vars(user), task.get("start")]
                ),
                grading_digest=digest_of([described.code_digest, task]),
                grading_method="the sealed calls, replayed by the benchmark's own evaluator",
                limits=Limits(turns=rules.turns),
                contents=TaskContents(solution_mend=_MEND),
                solution=Solution(NO_FILES, _script(task["actions"], task["says"])),
                app=app,
                user=user,
            )
        ]


def _judged(assertions: Sequence[str] | None) -> list[WeightedCheck]:
    """A gate with no weight, since their reward is the product of its parts."""
    if not assertions:
        return []
    judge = registry.load("check", "judge")
    settings = judge.settings_model(type="judge", rubric=assertions)
    check = judge(settings, Hidden(NO_FILES, NO_FILES))
    return [WeightedCheck("assertions", check, 0, gate=True, settings=settings, asks_judge=True)]


def _script(actions: Sequence[tuple[str, Any]], says: Sequence[str]) -> str:
    """Some listed actions fail, in their evaluator too, so it goes on after an error."""
    calls = [shlex.join(["tool", name, json.dumps(given)]) + " >&2" for name, given in actions]
    return "\n".join([*calls, shlex.join(["printf", r"%s\n", *says]), ""])
