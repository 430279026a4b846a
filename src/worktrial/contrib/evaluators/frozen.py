"""The evaluator's folder: written once, checked at each opening, with a ledger of looks."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from worktrial.contrib.evaluators.format import FORMAT_VERSION, Audit, Evaluator, is_named
from worktrial.plugins import InputError, Tree, digest_of
from worktrial.plugins.host import is_litter, remove_tree
from worktrial.plugins.records import Model, Record, append_record, now, write_record, write_whole
from worktrial.plugins.text import first_few, shown

SEAL, EVALUATOR, AUDIT, LOOKS = "digest.json", "evaluator.json", "audit.json", "looks.jsonl"


class _Version(Record):
    version: int


class _Seal(_Version):
    digest: str
    files: dict[str, str]


class SealedAccess(Record):
    """One assessment that used sealed systems or sealed targets."""

    time: datetime
    evaluator: str  # Its digest.
    sealed_systems: int
    sealed_targets: int


class Blocked(Exception):
    """The audit found a defect, and nobody overrode it."""

    def __init__(self, audit: Audit) -> None:
        super().__init__(" ".join(finding.message for finding in audit.defects))
        self.audit = audit


@dataclass(frozen=True)
class Draft:
    """`files` are copied in at the freeze: from a path within the folder to a file or a folder."""

    evaluator: Evaluator
    files: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class Frozen:
    path: Path
    digest: str
    evaluator: Evaluator
    audit: Audit

    def task_sources(self) -> list[str]:
        """As `run --tasks` takes them. Empty if it was built from a bare table."""
        return [
            each if is_named(each) else os.path.normpath(self.path / each)
            for each in self.evaluator.task_paths
        ]

    def cautions(self) -> list[str]:
        """An override is told wherever the evaluator's figures are."""
        if not self.audit.defects:
            return []
        checks = ", ".join(dict.fromkeys(finding.check for finding in self.audit.defects))
        return [f"It was frozen in spite of its audit ({checks}), because: {self.audit.override}"]

    def looks(self) -> int:
        """Every line counts, so that a torn one is still a look."""
        ledger = self.path / LOOKS
        return len(ledger.read_bytes().splitlines()) if ledger.exists() else 0

    def count_look(self, sealed_systems: int, sealed_targets: int) -> None:
        look = SealedAccess(
            time=now(),
            evaluator=self.digest,
            sealed_systems=sealed_systems,
            sealed_targets=sealed_targets,
        )
        try:
            append_record(self.path / LOOKS, look)
        except OSError as error:
            raise InputError(
                f"{shown(self.path / LOOKS)}: a look at sealed data cannot be recorded: "
                f"{error.strerror}. Mend its permissions, or give --development-only."
            ) from None


def check_destination(out: Path) -> None:
    """Call it before slow work, so that a slip in the name costs nothing."""
    if os.path.lexists(out) and not (out.is_dir() and (_is_empty(out) or (out / SEAL).exists())):
        raise InputError(f"{shown(out)}: exists, and is no evaluator. Give --out a new folder.")
    if out.resolve() == Path.cwd():  # The finished folder takes the place of an empty one.
        raise InputError(f"--out {out}: this is the working folder. Give --out a new one.")
    if file := next((each for each in out.parents if each.is_file()), None):
        raise InputError(f"--out {shown(out)}: {shown(file)} is a file. Give --out a new folder.")


def _is_empty(folder: Path) -> bool:
    return not any(folder.iterdir())


def freeze(draft: Draft, audit: Audit, out: Path, override: str | None = None) -> Frozen:
    """The folder appears whole or not at all. Freezing the same draft again changes nothing."""
    if audit.defects and not (override and override.strip()):
        raise Blocked(audit)
    check_destination(out)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".evaluator-", dir=out.parent))
    try:
        folder = scratch / "folder"  # With the usual permissions, which mkdtemp's own lacks.
        folder.mkdir()
        copy_files(draft.files, folder)
        write_whole(folder / EVALUATOR, _encoded(draft.evaluator))
        recorded = Audit(findings=audit.findings, override=override if audit.defects else None)
        write_record(folder / AUDIT, recorded)
        files = _file_digests(folder)
        seal = _Seal(version=FORMAT_VERSION, digest=digest_of(files), files=files)
        write_record(folder / SEAL, seal)
        if not (out / SEAL).exists():
            folder.rename(out)
        elif _read(out / SEAL, _Seal).digest != seal.digest:
            raise InputError(
                f"{shown(out)}: holds another evaluator, and a frozen one is never changed. "
                "Give --out a new folder."
            )
    finally:
        remove_tree(scratch)
    return open_evaluator(out)


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    """Links are followed, so that the folder stands alone."""
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not source.is_dir():
            shutil.copy(source, folder / name)
            continue
        entries = Tree.scan(source, lambda path: is_litter(path) or path.name == ".git").entries
        (folder / name).mkdir(exist_ok=True)
        for entry in entries:
            if entry.is_folder:
                (folder / name / entry.path).mkdir()
            else:
                shutil.copy(entry.source, folder / name / entry.path)


def _encoded(evaluator: Evaluator) -> bytes:
    """Only limits that were set are stored, since only those override a task's own."""
    content = evaluator.model_dump(mode="json")
    if evaluator.limits:
        content["limits"] = evaluator.limits.model_dump(mode="json", exclude_unset=True)
    return json.dumps(content, indent=1).encode() + b"\n"


def _file_digests(folder: Path) -> dict[str, str]:
    entries = Tree.scan(folder).files()
    return {entry.path: entry.sha256 for entry in entries if entry.path not in (SEAL, LOOKS)}


def open_evaluator(path: Path) -> Frozen:
    """Raises an `InputError` if anything in the folder was changed since the freeze."""
    if not (path / SEAL).is_file():
        what = f"not a frozen evaluator (it has no {SEAL})" if path.exists() else "not found"
        raise InputError(f"{shown(path)}: {what}. Give the folder that `evaluator build` wrote.")
    if (version := _read(path / SEAL, _Version).version) > FORMAT_VERSION:
        raise InputError(
            f"{shown(path)}: written in evaluator format {version}, and this worktrial reads up "
            f"to {FORMAT_VERSION}. Upgrade worktrial."
        )
    seal, files = _read(path / SEAL, _Seal), _file_digests(path)
    edits = [
        f"{name} was {_edit(name in seal.files, name in files)}"
        for name in sorted(files.keys() | seal.files.keys())
        if files.get(name) != seal.files.get(name)
    ]
    if edits or digest_of(files) != seal.digest:
        raise InputError(
            f"{shown(path)}: edited since it was frozen, and no longer matches its digest: "
            f"{first_few(edits or [f'{SEAL} was changed'])}. Restore it, or build a new one."
        )
    evaluator, audit = _read(path / EVALUATOR, Evaluator), _read(path / AUDIT, Audit)
    return Frozen(path.resolve(), seal.digest, evaluator, audit)


def _edit(was_there: bool, is_there: bool) -> str:
    return "changed" if was_there and is_there else "removed" if was_there else "added"


def _read(path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{shown(path)}: edited or damaged ({error.errors()[0]['msg']}). "
            "Restore it, or build a new evaluator."
        ) from None
