"""Whether the agent is told too much, such as the answer, or too little to meet the checks."""

import asyncio
import contextlib
import gzip
import re
import shlex
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from worktrial.authoring.tester import Flaw, TaskTester, outputs_of
from worktrial.core.check import Convention, HasConventions
from worktrial.core.errors import first_few
from worktrial.core.sandbox import Command
from worktrial.core.task import Task
from worktrial.core.text import shorten
from worktrial.core.tree import Entry, Tree
from worktrial.core.units import MB
from worktrial.files.documents import DOCUMENTS, MAX_UNPACKED, WORKBOOKS, content_of
from worktrial.files.errors import BadFile, CannotRead
from worktrial.files.layout import body_of, guess_table, total_label
from worktrial.files.text import text_or_none
from worktrial.files.xlsx import read_workbook
from worktrial.grading.phrases import holds, plain

UNWRITTEN = "TODO: say what the agent must do"
_MAX_ANSWERS = 200
_MAX_READ = 200_000  # Characters of each input file, in which a convention is looked for.
MAX_SEARCHED = 32 * MB  # Of each file.
_MAX_HISTORY = 512 * MB
_MAX_ROWS = 20_000
_MAX_MEMBERS = 2000
_SHORT = 60  # Characters. A shorter answer can stand in the input by chance, or by right.
_PICKS = re.compile(r"\b((larg|bigg|high|small|low|cheap)est|m(ax|in)(imum)?|median)\b")
_SEPARATORS = str.maketrans(',;\t|"', "     ")


@dataclass(frozen=True)
class Searchable:
    """Something that the agent is given, or an answer."""

    where: str
    data: bytes
    text: str = ""
    sheets: Sequence[str] = ()
    ordered: bool = False  # For an answer: putting its rows in order is part of the work.

    @classmethod
    def of(cls, where: str, data: bytes) -> "Searchable":
        return cls(where, data, text_or_none(data) or "")

    @classmethod
    def read(cls, where: str, entry: Entry) -> "Searchable":
        with entry.source.open("rb") as file:
            data = file.read(min(entry.size, MAX_SEARCHED))
        with contextlib.suppress(BadFile, CannotRead):  # An agent can read what is hidden too.
            if entry.path.lower().endswith(WORKBOOKS):
                book = read_workbook(entry.source, MAX_UNPACKED)
                sheets = [sheet.as_csv(hidden=True) for sheet in book.every_sheet.values()]
                return cls(where, data, "\n".join(sheets), sheets)
            if entry.path.lower().endswith(DOCUMENTS):
                return cls(where, data, content_of(entry.source, entry.path).everything)
        return cls.of(where, data)

    @cached_property
    def lines(self) -> list[str]:
        """Alike whether they came from CSV, TSV or a workbook."""
        marked = self.text.translate(_SEPARATORS).replace("\n", " \1 ")
        return [line for part in _bare(marked).split("\1") if (line := part.strip())]

    @cached_property
    def whole(self) -> str:
        return " ".join(self.lines)

    @cached_property
    def prose(self) -> str:
        """In which 1,181.50 is one number, and not two cells."""
        return _bare(self.text)

    @cached_property
    def tables(self) -> list[list[str]]:
        """The rows of each table in it, sorted, without titles, totals and notes."""
        found = []
        for text in self.sheets or [self.text]:
            body = rows_in(text) if text.count("\n") < _MAX_ROWS else []
            rows = (sorted(filter(None, cells)) for cells in body if not total_label(cells))
            found.append(sorted(_bare("\1".join(row)) for row in rows))
        return [rows for rows in found if len(rows) > 1]

    def holds(self, short: "Searchable") -> bool:
        return holds(self.prose, short.prose) or holds(self.whole, short.whole)


def rows_in(text: str) -> list[list[str]]:
    """Empty, unless it is a table of several columns."""
    with contextlib.suppress(BadFile):
        if (table := guess_table(text)) and len(table.header) > 1:
            return [cells for _, cells in body_of(table)]
    return []


def _bare(text: str) -> str:
    return re.sub(r"(\.\d*[1-9])0+\b|\.0+\b", r"\1", plain(text, ignore_case=True))


def given_files(tree: Tree) -> Iterator[Searchable]:
    for entry in tree.files():
        if ".git" not in entry.path.split("/"):
            yield Searchable.read(f"input/{entry.path}", entry)
            with contextlib.suppress(OSError, EOFError, RuntimeError, zlib.error, *_BAD_ARCHIVE):
                for name, data in _members(entry.source):
                    yield Searchable.of(f"{name} in input/{entry.path}", data)


_BAD_ARCHIVE = (zipfile.BadZipFile, tarfile.TarError)


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist()[:_MAX_MEMBERS]:
                if info.file_size <= MAX_SEARCHED:
                    yield info.filename, zipped.read(info)
    elif re.search(r"\.(tar(\.\w+)?|tgz)$", path.name.lower()):
        with tarfile.open(path) as packed:
            for _, member in zip(range(_MAX_MEMBERS), packed, strict=False):
                if member.isfile() and (file := packed.extractfile(member)):
                    yield member.name, file.read(MAX_SEARCHED)
    elif path.suffix.lower() == ".gz":
        with gzip.open(path) as compressed:
            yield path.stem, compressed.read(MAX_SEARCHED)


def _repositories(tree: Tree) -> list[str]:
    heads = (entry.path for entry in tree.files() if re.search(r"\.git/HEAD$", entry.path))
    return [f"input/{path.removesuffix('/HEAD')}" for path in heads]


async def _history_of(tester: TaskTester, repository: str) -> list[Searchable] | None:
    """Every object, whether or not a branch leads to it. None if git cannot list them.

    Git runs in a sandbox, since a repository's configuration can name programs.
    """
    listing = f"git --git-dir={shlex.quote(repository)} cat-file --batch-all-objects --batch"
    async with tester.staged() as (sandbox, cwd):
        command = Command(sandbox.platform.in_shell(listing), cwd=cwd, max_output=_MAX_HISTORY)
        ended = await sandbox.run(command)
    if ended.code != 0:
        return None
    objects, position, output = [], 0, ended.stdout
    header = re.compile(rb"([0-9a-f]{40,64}) (\w+) (\d+)\n")
    while match := header.match(output, position):
        position = match.end() + int(match[3]) + 1
        if match[2] != b"tree":
            where = f"the history of {repository} ({match[2].decode()} {match[1][:8].decode()})"
            content = output[match.end() : position - 1]
            message = content if match[2] == b"blob" else content.partition(b"\n\n")[2]
            objects.append(Searchable.of(where, message))
    return objects


def _leak_of(
    answer: Searchable, told: Searchable, files: Sequence[Searchable], history: Sequence[Searchable]
) -> str | None:
    """Where the answer can be read, if anywhere."""
    if not answer.data.strip():
        return None
    if not answer.lines or len(answer.whole) > _SHORT or answer.tables:
        return next((one.where for one in (told, *files, *history) if _copies(one, answer)), None)
    short, specificity = answer.prose, _specificity(answer.prose)
    if specificity >= 3 and told.holds(answer):
        return told.where
    holding = [one for one in files if one.holds(answer)]
    # A name or an id that is to be looked up belongs in the data. A worked-out figure does not.
    is_figure = specificity >= 5 and re.fullmatch(r"[-\d. ]+", short) is not None
    for one in holding:
        cells = (cell for rows in one.tables for row in rows for cell in row.split("\1"))
        is_picked = _PICKS.search(told.prose) and short in cells
        if (
            (is_figure and not is_picked)
            or one.prose == short
            or re.search(_announced(short), one.prose)
        ):
            return one.where
    if specificity >= 4 and not holding:
        return next((one.where for one in history if one.holds(answer)), None)
    return None


def _specificity(short: str) -> int:
    """Roughly, how many digits' worth. One word, such as "yes", tells nothing."""
    digits = len(re.sub(r"\D", "", short).strip("0"))
    is_number = re.fullmatch(r"[-\d. ]+", short) is not None
    return digits + (len(short) // 4 if not is_number and (digits or " " in short) else 0)


def _announced(short: str) -> str:
    return rf"(answer|solution|expected|result)\w*\W{{1,4}}(is )?{re.escape(short)}(?!\w)"


def _copies(given: Searchable, answer: Searchable) -> bool:
    if given.data == answer.data:
        return True
    if not (answer.tables and given.tables):
        return bool(answer.lines) and answer.whole in given.whole
    if answer.ordered:
        return answer.whole == given.whole
    # All its rows and no others, since rows that are to be picked out of a table are rightly in it.
    # A sheet that is only carried over from the input is no answer, so all must be there.
    return all(rows in given.tables for rows in answer.tables)


def _quoted(answer: Searchable) -> str:
    return f" ({shorten(answer.text.strip(), _SHORT)!r})" if len(answer.lines) == 1 else ""


async def inspect_briefing(tester: TaskTester, right: Tree | None) -> tuple[list[Flaw], list[str]]:
    """The flaws, and notes on what could not be searched. `right` is a passing submission."""
    task, history, notes = tester.task, [], []
    for repository in _repositories(task.contents.input):
        if (objects := await _history_of(tester, repository)) is None:
            notes.append(f"The history of {repository} was not searched. Is git installed?")
        history += objects or []

    def search() -> list[Flaw]:
        given = list(given_files(task.contents.input))
        return [*_leaks(task, _answers(task, right), given, history), *_unstated(task, given)]

    return await asyncio.to_thread(search), notes


def _answers(task: Task, right: Tree | None) -> list[Searchable]:
    folder, entries = "output" if right else "reference", (right or task.contents.reference).files()
    checks = [check for check in task.checks if getattr(check.settings, "type", "") != "files"]
    entries = [entry for entry in entries if not task.writes_itself(entry.path)]
    # Files that are to be filed are rightly in the input, and an app's state is no file to write.
    if len(checks) < len(task.checks) or (task.converses and not right):
        named = {name for check in checks for name in outputs_of(check)}
        entries = [entry for entry in entries if entry.path in named]
    found = [Searchable.read(f"{folder}/{entry.path}", entry) for entry in entries[:_MAX_ANSWERS]]
    if any(getattr(check.settings, "ordered", False) for check in checks):
        found = [replace(answer, ordered=True) for answer in found]
    stated = ((c.name, getattr(c.settings, "equals", None)) for c in checks if not right)
    return found + [Searchable.of(f"of '{n}'", str(value).encode()) for n, value in stated if value]


def _leaks(
    task: Task,
    answers: Sequence[Searchable],
    given: Sequence[Searchable],
    history: Sequence[Searchable],
) -> Iterator[Flaw]:
    told = Searchable.of("the instruction", task.instruction.encode())
    for answer in answers:
        if where := _leak_of(answer, told, given, history):
            mend = "Take it out of there."
            if where.startswith("the history"):
                mend = "Copy the files into a new repository that has one commit."
            problem = f"The answer {answer.where}{_quoted(answer)} is in {where}."
            mend += " If it belongs there, add `waive: leak`."
            yield Flaw("leak", answer.where, problem, mend)
    if where := next((one.where for one in given if task.canary and task.canary in one.text), None):
        mend = "Take it out: an agent that writes it is reported to have seen hidden files."
        yield Flaw("leak", "canary", f"The canary is in {where}.", mend)


def _unstated(task: Task, given: Sequence[Searchable]) -> Iterator[Flaw]:
    if UNWRITTEN in task.instruction:
        problem = "instruction.md still has its TODO."
        yield Flaw("load", "TODO", problem, "Say there what the work is.")
    # A template or a house style in the input can state a convention too.
    told = "\n".join([task.instruction, *(f"{m.where}\n{m.text[:_MAX_READ]}" for m in given)])
    for check in task.checks:
        demands = [
            Convention(what=f"the name output/{name}", stated_by=re.escape(Path(name).name))
            for name in outputs_of(check)
            if not (task.writes_itself(name) or task.workspace)
        ]
        demands += check.check.conventions() if isinstance(check.check, HasConventions) else []
        if unstated := [d.what for d in demands if not re.search(d.stated_by, told, re.IGNORECASE)]:
            problem = f"'{check.name}' demands {first_few(unstated, 5)}, which nothing states."
            mend = "Say so in the instruction. If it does, add `waive: unstated`."
            yield Flaw("unstated", check.name, problem, mend)
