"""Writes a case as a task, beside the checks that it shares with the others of its kind."""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from worktrial.contrib.cases import checks
from worktrial.contrib.cases.case import Case
from worktrial.contrib.cases.folder import Entry
from worktrial.contrib.cases.screening import Screen
from worktrial.plugins import InputError, Tree
from worktrial.plugins.files import as_list, read_yaml
from worktrial.plugins.host import registry
from worktrial.plugins.tasks import (
    COPYING,
    Proposal,
    Searchable,
    adjusted,
    as_yaml,
    checks_in_yaml,
    given_files,
    instruction_for,
    new_canary,
)
from worktrial.plugins.text import slug

_SORTS = re.compile(r"(?i)\bsort|\brank|scending|chronolog|\bin order|\border(ed)? \w* ?by")
_HEADING = """\
# The checks of each task that `extends` this file. An edit here holds for them all, and importing
# again keeps it. If you change what is demanded, say so in the instructions too.
limits: {time: 30m}
"""


@dataclass
class Draft:
    case: Case
    entry: Entry
    path: Path
    instruction: str = ""
    proposals: list[Proposal] = field(default_factory=list)

    def copy_in(self, screen: Screen) -> None:
        """And propose its own checks, from its files as the agent will have them."""
        case, reference = self.case, self.path / "reference"
        (self.path / "input").mkdir(parents=True)
        screen.copy(case.input, self.path / "input", case.doubts)
        screen.copy(case.deliverables, reference, case.doubts)
        shutil.copytree(reference, self.path / "solution/deliverables")
        (self.path / "solution/solve.sh").write_text(COPYING)
        self.instruction = screen.text(case.instruction)
        names = map(screen.text, case.deliverables)
        self.proposals = checks.proposed(reference, names, self._given)
        self.entry.kind = checks.kind_of(self.proposals)

    def _given(self) -> list[Searchable]:
        told = Searchable.of("", self.instruction.encode())
        return [told, *given_files(Tree.scan(self.path / "input"))]

    async def _checks(self, kind: "Kind") -> tuple[list[Proposal], list[Proposal]]:
        """Each whole, for the instruction, and what the task adds to the shared ones."""
        given, doubts, whole, own = self._given(), self.case.doubts, [], []
        at_hand = "\n".join(one.text for one in given[1:])
        for (name, together), proposal in zip(kind.checks.items(), self.proposals, strict=True):
            shared, output = kind.shared.get(name, {}), proposal.check["output"]
            if shared.get("type") == proposal.check["type"]:
                fitted = checks.fitted(proposal, shared, together, at_hand, doubts)
                place = self.path, self.path / "reference" / output, given
                one = await adjusted(fitted, *place)
                if one.check.get("weight") == 0 and one.columns and _SORTS.search(self.instruction):
                    one = await adjusted(checks.in_order(fitted), *place)
            else:  # The user has replaced that check, or deleted it.
                one = replace(proposal, check=shared | {"output": output})
            if one.check.get("type") == "judge":
                doubts.append(f"{output} is graded by a judge, so a run needs --judge.")
            keys = {k: value for k, value in one.check.items() if shared.get(k) != value}
            own += [Proposal({"name": name} | keys, "")] if keys and shared else []
            whole.append(one)
        if all(proposal.check.get("weight") == 0 for proposal in whole):
            raise InputError("It leaks its answer: an input file passes as the deliverable.")
        return whole, own

    async def finish(self, kind: "Kind") -> None:
        case, (stated, own) = self.case, await self._checks(kind)
        self.entry.checks, self.entry.labels = kind.file, case.label_names
        settings: dict[str, Any] = {"version": 1, "id": self.entry.task}
        settings |= {"extends": f"../{kind.file}", "canary": (canary := new_canary())}
        settings |= {"human_minutes": case.minutes} if case.minutes else {}
        settings |= {"labels": case.labels} if case.labels else {}
        text = as_yaml(settings, False) + (checks_in_yaml(own) if own else "")
        (self.path / "task.yaml").write_text(text, encoding="utf-8")
        told = instruction_for(self.instruction, canary, stated)
        (self.path / "instruction.md").write_text(told, encoding="utf-8")


class Kind:
    """The drafts whose deliverables have one shape. It writes their shared file beside them."""

    def __init__(self, drafts: Sequence[Draft], out: Path, file: str | None) -> None:
        """`file` is the one that an earlier import wrote for this kind."""
        names, beside = checks.names_of(drafts[0].proposals), drafts[0].path.parent
        each = zip(*(draft.proposals for draft in drafts), strict=True)
        self.checks = dict(zip(names, map(checks.Together, each), strict=True))
        self.file = file or _file_for(drafts, [out, beside])
        if (path := out / self.file).exists():
            shutil.copyfile(path, beside / self.file)
        else:
            text = checks_in_yaml([one.shared(name) for name, one in self.checks.items()])
            (path := beside / self.file).write_text(_HEADING + text, encoding="utf-8")
        self.shared = _checks_in(path)


def _checks_in(path: Path) -> dict[str, checks.Check]:
    """By name, and as their types read them: YAML leaves `1e-3` and `0.10` as text."""
    document, found = read_yaml(path), {}
    listed = as_list(document.data.get("checks")) if isinstance(document.data, dict) else []
    for at, check in enumerate(listed):
        if isinstance(check, dict) and "name" in check:
            with document.blaming(("checks", at)):
                model = registry.load("check", str(check.get("type")), "type").settings_model
            lacking = {k: ["A1"] if k == "cells" else k for k in ("output", "cells")}
            whole = {k: v for k, v in lacking.items() if k in model.model_fields} | check
            read = document.validate(model, whole, ("checks", at))
            found[read.name] = read.model_dump(mode="json", by_alias=True, include={*check})
    return found


def _file_for(drafts: Sequence[Draft], folders: Sequence[Path]) -> str:
    """Named for what the deliverables are called, or else for their first columns."""
    outputs = [Path(draft.proposals[0].check["output"]) for draft in drafts]
    stems = Counter(re.sub(r"[\d\W_]+", " ", path.stem).strip() for path in outputs)
    (stem, count), table = stems.most_common(1)[0], drafts[0].proposals[0].columns
    if not stem or 2 * count <= len(drafts):
        stem = " ".join([*table.cells][:2]) if table else ""
    base = slug(f"checks {stem} {outputs[0].suffix}").lower()
    names = (f"{base}{f'-{n}' * (n > 1)}.yaml" for n in range(1, 100_000))
    return next(name for name in names if not any((f / name).exists() for f in folders))
