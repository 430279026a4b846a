"""Takes each case through its draft and `task check` into the folder of tasks."""

import asyncio
import contextlib
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from worktrial.contrib.cases.case import Case
from worktrial.contrib.cases.drafts import Draft, Kind
from worktrial.contrib.cases.folder import (
    LEDGER,
    Entry,
    Ledger,
    add_labels,
    case_key,
    split_of,
    write_lists,
)
from worktrial.contrib.cases.reading import Reader
from worktrial.contrib.cases.screening import Found, Screen
from worktrial.plugins import InputError
from worktrial.plugins.files import read_text
from worktrial.plugins.host import remove_tree, try_lock
from worktrial.plugins.records import write_whole
from worktrial.plugins.tasks import (
    CheckedTask,
    CheckOptions,
    MadeTask,
    MadeTasks,
    SkippedCase,
    check_tasks,
    read_task_file,
)
from worktrial.plugins.text import MB, Problems, shown

OnProgress = Callable[[str, int, int], None]  # What is being done, how many are, and of how many.
Item = TypeVar("Item")

_DRAFTS = ".drafts"
_FLAWED = ".flawed"


@dataclass(frozen=True)
class Options:
    cases: Path
    out: Path
    instruction: str | None = None
    columns: Sequence[str] = ()  # Each as ROLE=NAME.
    hold_out: float | None = None
    replace_personal: bool = False
    sandbox: str | None = None


class Imported(MadeTasks):
    checks: dict[str, int]  # The files of shared checks, with the number of tasks of each.
    splits: dict[str, int]
    personal: list[Found]
    is_replaced: bool
    notes: list[str]


async def import_cases(options: Options, on_progress: OnProgress) -> Imported:
    if options.hold_out is not None and not 0 < options.hold_out < 1:
        raise InputError("--hold-out: should be a share between 0 and 1, such as 0.2.")
    if (out := options.out).exists() and not out.is_dir():
        raise InputError(f"--out: {shown(out)} is a file. Name a folder.")
    columns = {role: name for role, _, name in (one.partition("=") for one in options.columns)}
    reader = Reader(options.cases.absolute(), out.resolve(), options.instruction, columns)
    cases = reader.cases()
    if options.hold_out and any("split" in case.labels for case in cases):
        raise InputError("--hold-out: the table has a column 'split'. Use one or the other.")
    out.mkdir(parents=True, exist_ok=True)
    if (lock := try_lock(out / ".importing")) is None:
        raise InputError(f"{shown(out)}: another import is writing there. Wait for it to end.")
    with lock:
        remove_tree(out / _DRAFTS)  # Of an import that was killed.
        try:
            return await _Import(options, on_progress, list(dict.fromkeys(reader.notes))).run(cases)
        finally:
            remove_tree(out / _DRAFTS)


@contextlib.contextmanager
def _blaming(case: Case) -> Iterator[None]:
    """One case's problem does not stop the rest."""
    try:
        yield
    except InputError as error:
        draft = rf"^.*?{re.escape(_DRAFTS)}/[^/]+/reference/"
        case.problem = " ".join(re.sub(draft, "Its deliverable ", one) for one in error.problems)
    except (PermissionError, FileNotFoundError) as error:
        case.problem = f"{error.filename}: {error.strerror}."


def _flaws(checked: CheckedTask) -> str:
    found = zip(checked.kinds, checked.problems, strict=True)
    said = " ".join(f"[{kind}] {problem}" for kind, problem in found).replace(f"{_DRAFTS}/", "")
    return said.replace(" If it belongs there, add `waive: leak`.", "")  # There is no task yet.


class _Import:
    def __init__(self, options: Options, on_progress: OnProgress, notes: list[str]) -> None:
        self._options, self._on_progress, self._notes = options, on_progress, notes
        self._out, self._drafts = options.out, options.out.resolve() / _DRAFTS
        self._ledger, self._screen = Ledger(options.out), Screen()
        self._remembered = remembered = self._ledger.options
        if remembered.hold_out and options.hold_out not in (None, remembered.hold_out):
            notes.append("The new share of --hold-out is for new cases. No task changes sides.")
        remembered.hold_out = options.hold_out or remembered.hold_out
        remembered.replace_personal |= options.replace_personal
        self._ledger.save()
        self._digests: dict[str, list[str]] = {}  # By a case's id.
        self._new: set[str] = set()  # Their keys.

    async def run(self, cases: Sequence[Case]) -> Imported:
        owners = {path: case for case in cases for path in case.deliverables.values()}
        async for case in self._each("Reading", [case for case in cases if not case.problem]):
            if other := next(filter(None, map(owners.get, case.input.values())), None):
                case.doubts.append(f"Its input has the deliverable of {other.id}.")
            with _blaming(case):
                if case.id in self._digests:
                    raise InputError("An earlier case has this id. Give each its own.")
                self._digests[case.id] = case.digests()
                self._screen.search(case)
                self._adopt(case)
        if self._remembered.replace_personal:
            await self._start_replacing()
            await self._check_again()
        waiting = []
        for case in [case for case in cases if not case.problem]:
            if share := self._remembered.hold_out:
                case.labels.setdefault("split", split_of(case, share))
            case.labels = {name: self._screen.text(value) for name, value in case.labels.items()}
            with _blaming(case):
                if not self._is_kept(case):
                    self._screen.refuse_secrets(case)
                    waiting.append(case)
        while waiting:  # A case that repeats another gets its turn if that one fails.
            drafts, waiting = self._without_repeats(waiting)
            await self._check(await self._write(drafts))
        self._ledger.save()
        return self._result(cases)

    async def _each(self, doing: str, items: Sequence[Item]) -> AsyncIterator[Item]:
        for done, item in enumerate(items, 1):
            yield item
            self._on_progress(doing, done, len(items))
            await asyncio.sleep(0)  # Here Ctrl-C takes effect.

    async def _start_replacing(self) -> None:
        """First in the tasks that an earlier import wrote as they were."""
        entries = [e for e in self._ledger.cases.values() if (self._out / e.folder).is_dir()]
        entries = [entry for entry in entries if not entry.is_replaced]
        self._screen.start_replacing(self._out / entry.folder for entry in entries)
        files = {entry.checks for entry in entries if entry.checks}
        shared = [path for name in files if (path := self._out / name).is_file()]
        for path in shared:  # They may name a person's file or column.
            text = self._screen.text(read_text(path, MB))
            write_whole(self._out / self._screen.text(path.name), text.encode())
        problems = Problems()
        async for entry in self._each("Replacing", entries):
            with problems.gathering():
                self._replace_in(entry)
        problems.raise_if_any()
        for path in shared:
            if self._screen.text(path.name) != path.name:
                path.unlink()

    def _replace_in(self, entry: Entry) -> None:
        old, new, doubts = self._out / entry.folder, self._drafts / "new", list[str]()
        remove_tree(self._drafts)
        try:
            self._screen.rewrite(old, new, doubts)
        except InputError as error:
            mend = "Or delete the task. Then import again."
            raise InputError(f"{shown(old)}: still has its personal data. {error} {mend}") from None
        entry.task, entry.folder = map(self._screen.text, (entry.task, entry.folder))
        entry.checks, entry.is_replaced = entry.checks and self._screen.text(entry.checks), True
        entry.is_checked = False
        old.rename(self._drafts / "old")
        new.rename(self._out / entry.folder)
        self._ledger.add(entry)
        self._notes += [f"{entry.folder}: {doubt}" for doubt in doubts]

    async def _check_again(self) -> None:
        """A stand-in can break a task. That is then kept, but where no run finds it."""
        entries = (entry for entry in self._ledger.cases.values() if not entry.is_checked)
        waiting = {path: e for e in entries if (path := self._out.resolve() / e.folder).is_dir()}

        def keep(path: Path, checked: CheckedTask) -> None:
            if not checked.ok:
                remove_tree(aside := self._out / _FLAWED / path.name)
                aside.parent.mkdir(exist_ok=True)
                path.rename(aside)
                self._notes.append(f"Moved to {shown(aside)}: {_flaws(checked)}")
            waiting[path].is_checked = True
            self._ledger.add(waiting[path])

        await self._check_each([*waiting], keep)

    def _entry_for(self, case: Case) -> Entry:
        task, is_replaced = self._screen.text(case.id), self._screen.is_replacing
        folder = re.sub(r"[^\w-]+", "-", task).strip("-")[:60] or "case"
        key, digests = case_key(case), self._digests[case.id]
        return Entry(task=task, folder=folder, case=key, digests=digests, is_replaced=is_replaced)

    def _adopt(self, case: Case) -> None:
        """Its task, if an import was killed before it could note that, or the line was deleted."""
        if case_key(case) in self._ledger.cases:
            return
        entry, data = self._entry_for(case), dict[str, Any]()
        with contextlib.suppress(InputError, TypeError, ValueError):
            data = {"id": entry.folder} | read_task_file(self._out / entry.folder).data
        if str(data.get("id")) == entry.task:
            if not isinstance(data.get("extends"), str):
                raise InputError(f"{shown(self._out / entry.folder)} is another task of its name.")
            entry.labels, entry.checks = case.label_names, Path(data["extends"]).name
            self._ledger.add(entry)

    def _is_kept(self, case: Case) -> bool:
        """Whether it is a task already. That then gains only the labels that are new."""
        if self._screen.is_replacing:
            self._adopt(case)  # Now by the stand-in for its id.
        if (entry := self._ledger.cases.get(case_key(case))) is None:
            return False
        has_changed = entry.digests != self._digests[case.id]
        if not (task := self._out / entry.folder).is_dir():
            if has_changed:
                del self._ledger.cases[entry.case]
                return False
            if (aside := self._out / _FLAWED / entry.folder).is_dir():
                mend = f"Mend {shown(aside)}, and move it back."
                raise InputError(f"Its task failed `task check` once it was rewritten. {mend}")
            raise InputError(f"Its task was deleted. To get it back, delete its line in {LEDGER}.")
        if has_changed:
            mend = f"To import it afresh, delete {shown(task)}."
            case.doubts.append(f"The case has changed, and its task is kept as it was. {mend}")
        if new := [name for name in case.label_names if name not in entry.labels]:
            labels = {name: value for name, value in case.labels.items() if name in new}
            try:
                add_labels(task, labels, case.minutes if "human_minutes" in new else None)
                entry.labels += new
            except InputError as error:
                case.doubts.append(str(error))
        return True

    def _without_repeats(self, cases: Sequence[Case]) -> tuple[list[Draft], list[Case]]:
        """And those that repeat one of these drafts."""
        entries = self._ledger.cases.values()
        made = {digest: entry.task for entry in entries for digest in entry.digests}
        taken = {e.folder.lower() for e in entries} | {p.name.lower() for p in self._out.iterdir()}
        drafts, later, drafted = [], [], set[str]()
        for case in cases:
            entry = self._entry_for(case)
            if first := next((made[one] for one in entry.digests if one in made), None):
                same = "instruction" if entry.digests[0] in made else "deliverable"
                case.problem = f"It repeats {first}: they have the same input and {same}."
            elif drafted & {*entry.digests}:
                later.append(case)
            else:
                entry.folder += f"-{entry.case[:6]}" * (entry.folder.lower() in taken)
                taken.add(entry.folder.lower())
                drafted.update(entry.digests)
                drafts.append(Draft(case, entry, self._drafts / entry.folder))
        return drafts, later

    async def _write(self, drafts: Sequence[Draft]) -> list[Draft]:
        remove_tree(self._drafts)
        by_kind: dict[str, list[Draft]] = {}
        async for draft in self._each("Copying", drafts):
            with _blaming(draft.case):
                draft.copy_in(self._screen)
                by_kind.setdefault(draft.entry.kind, []).append(draft)
        files = {entry.kind: entry.checks for entry in self._ledger.cases.values()}
        kinds = {key: Kind(its, self._out, files.get(key)) for key, its in by_kind.items()}
        async for draft in self._each(
            "Proposing checks", [d for d in drafts if not d.case.problem]
        ):
            with _blaming(draft.case):
                await draft.finish(kinds[draft.entry.kind])
        return [draft for draft in drafts if not draft.case.problem]

    async def _check(self, drafts: Sequence[Draft]) -> None:
        """Each sound task is put in place at once, so that an interrupted import keeps it."""
        by_path = {draft.path: draft for draft in drafts}

        def place(path: Path, checked: CheckedTask) -> None:
            draft = by_path[path]
            if not checked.ok:
                draft.case.problem = _flaws(checked)
                return
            if not (shared := self._out / str(draft.entry.checks)).exists():
                write_whole(shared, (self._drafts / shared.name).read_bytes())
            draft.path.rename(self._out / draft.entry.folder)
            self._ledger.add(draft.entry)
            self._new.add(draft.entry.case)

        await self._check_each([*by_path], place)

    async def _check_each(
        self, paths: Sequence[Path], then: Callable[[Path, CheckedTask], None]
    ) -> None:
        waiting = {shown(path): path for path in paths}

        def on_checked(checked: CheckedTask) -> None:
            then(waiting.pop(checked.path), checked)
            self._on_progress("Checking", len(paths) - len(waiting), len(paths))

        if paths:
            options = CheckOptions([*map(str, paths)], 1, self._options.sandbox, None)
            await check_tasks(options, on_checked)

    def _result(self, cases: Sequence[Case]) -> Imported:
        made = [(c, self._ledger.cases[case_key(c)]) for c in cases if not c.problem]
        files = Counter(shown(self._out / entry.checks) for _, entry in made if entry.checks)
        return Imported(
            tasks=[
                MadeTask(
                    task=entry.task,
                    path=str(self._out / entry.folder),
                    is_new=entry.case in self._new,
                    doubts=tuple(dict.fromkeys(case.doubts)),
                )
                for case, entry in made
            ],
            skipped=[SkippedCase(case=c.id, reason=c.problem) for c in cases if c.problem],
            checks=dict(files.most_common()),
            splits=write_lists(self._out, self._ledger),
            personal=self._screen.found,
            is_replaced=self._remembered.replace_personal,
            notes=self._notes,
        )
