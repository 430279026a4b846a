"""Searches each case for personal data and secrets, and copies its files with or without them."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from worktrial.contrib.cases.case import Case
from worktrial.contrib.cases.personal import UNREAD, Finding, Replacer, find
from worktrial.contrib.cases.personal_values import KEY, labelled
from worktrial.plugins import InputError, Tree
from worktrial.plugins.records import Record
from worktrial.plugins.tasks import LOCK_FILE

FLAG = "--replace-personal"


class Found(Record):
    """Of one kind, in one place. No value is kept whole."""

    case: str
    where: str
    kind: str
    count: int
    example: str


@dataclass
class Screen:
    found: list[Found] = field(default_factory=list)
    _findings: list[Finding] = field(default_factory=list)
    _secrets: dict[str, Found] = field(default_factory=dict)  # By a case's id.
    _replacer: Replacer | None = None

    def search(self, case: Case) -> None:
        labels = (
            finding
            for name, value in case.labels.items()
            for finding in (*find(value), *labelled(name.replace("_", " "), value))
        )
        places = {"the instruction": find(case.instruction), "the labels": list(labels)}
        places["the id"] = find(case.id)
        for role, files in (("input", case.input), ("deliverable", case.deliverables)):
            places |= {f"{role}/{name}": find(path) for name, path in files.items()}
        for where, findings in places.items():
            self._findings += findings
            for kind in dict.fromkeys(finding.kind for finding in findings):
                values = [finding.value for finding in findings if finding.kind == kind]
                example = values[0] if kind == UNREAD else f"{values[0][:2]}…"
                self.found.append(
                    Found(case=case.id, where=where, kind=kind, count=len(values), example=example)
                )
                self._secrets |= {case.id: self.found[-1]} if kind == KEY else {}

    def refuse_secrets(self, case: Case) -> None:
        if not self.is_replacing and (one := self._secrets.get(case.id)):
            raise InputError(
                f"It has what looks like a secret, a {KEY} ({one.example}), in {one.where}. "
                f"Take it out, or add {FLAG}."
            )

    @property
    def is_replacing(self) -> bool:
        return self._replacer is not None

    def start_replacing(self, tasks: Iterable[Path]) -> None:
        """`tasks` were imported as they were, and may hold what no case in hand does."""
        files = (e for task in tasks for e in Tree.scan(task).files() if e.path != "task.yaml")
        self._replacer = Replacer([*self._findings, *(f for e in files for f in find(e.source))])

    def text(self, text: str) -> str:
        return self._replacer.text(text) if self._replacer else text

    def copy(self, files: dict[str, Path], folder: Path, doubts: list[str]) -> None:
        for name, source in files.items():
            (target := folder / self.text(name)).parent.mkdir(parents=True, exist_ok=True)
            if self._replacer is None:
                shutil.copyfile(source, target)
            elif left := self._replacer.file(source, target):
                # Half replaced, it would both leak and no longer match its reference.
                unread = {one.value for one in find(source) if one.kind == UNREAD}
                kept = [why for why in left if why not in unread]
                if kept and source.suffix.lower() == ".pdf":
                    raise InputError(f"{self.text(name)} {kept[0]}. Mend or remove that file.")
                doubts += [f"{self.text(name)} {why}." for why in left]
            target.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)

    def rewrite(self, task: Path, new: Path, doubts: list[str]) -> None:
        """A task that was imported as it was, with all that the user has edited since."""
        if (task / LOCK_FILE).exists():
            raise InputError("It is locked. Run `worktrial task unlock` first.")
        self.copy({entry.path: entry.source for entry in Tree.scan(task).files()}, new, doubts)
