"""worktrial's own task format: a folder with a task.yaml."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from worktrial.core import plugins
from worktrial.core.errors import InputError, Problems, SettingError, suggest
from worktrial.core.sandbox import Ability, Sandbox
from worktrial.core.settings import Limits, Settings
from worktrial.core.task import Hidden, LoadOptions, Solution, Task, WeightedCheck, Workplace
from worktrial.core.text import read_text, shown
from worktrial.core.tree import Tree, digest_of
from worktrial.core.units import MB
from worktrial.core.yamlfile import Document, Place, read_yaml

FORMAT_VERSION = 1
MOST_INSTRUCTION = 1 * MB
_HIDDEN = ("reference", "grader", "solution")
_LABELS = {"title", "tier", "industry", "occupation", "human_minutes"}


class TaskFile(Settings):
    version: int = Field(FORMAT_VERSION, ge=1)
    id: str | None = Field(None, min_length=1, max_length=200)
    title: str | None = None
    tier: str | None = None
    industry: str | None = None
    occupation: str | None = None
    human_minutes: float | None = Field(None, gt=0)
    image: str | None = None
    desktop: bool = False
    network: Literal["none", "public"] = "none"
    limits: Limits = Limits()
    checks: list[dict[str, Any]] = Field(min_length=1)


@dataclass(frozen=True)
class _InputStager:
    input: Tree

    @property
    def size(self) -> int:
        return self.input.size

    async def stage(self, sandbox: Sandbox, log: Path) -> Workplace:
        workspace = sandbox.machine.workspace
        await sandbox.files.upload(self.input, f"{workspace}/input")
        await sandbox.files.make_folder(f"{workspace}/output")
        return Workplace(cwd=workspace, submission=f"{workspace}/output")


class NativeFormat:
    def recognises(self, folder: Path) -> bool:
        # An instruction beside an input is a task that lacks its task.yaml, and is told so.
        begun = (folder / "instruction.md").is_file() and (folder / "input").is_dir()
        return begun or any((folder / name).is_file() for name in ("task.yaml", "task.yml"))

    def task_id(self, folder: Path) -> str:
        with contextlib.suppress(InputError):
            data = read_yaml(folder / "task.yaml").data
            if isinstance(data, dict) and isinstance(data.get("id"), str | int | float):
                return str(data["id"])
        return folder.name

    def hidden_places(self, folder: Path) -> Iterator[Path]:
        for name in _HIDDEN:
            with contextlib.suppress(InputError):
                yield from Tree.scan(folder / name).places()

    async def load(self, folder: Path, options: LoadOptions) -> Task:
        return await asyncio.to_thread(_load, folder)


def _load(folder: Path) -> Task:
    if not (folder / "task.yaml").exists() and (folder / "task.yml").exists():
        raise InputError(f"{shown(folder / 'task.yml')}: rename it to task.yaml.")
    document = read_yaml(folder / "task.yaml")
    document.refuse_newer_than(FORMAT_VERSION)
    problems = Problems()
    with problems.gathering():
        settings = document.validate(TaskFile, document.data)
    with problems.gathering():
        checks, declared = _checks(document, folder)
    with problems.gathering():
        instruction = _instruction(folder / "instruction.md")
    with problems.gathering():
        trees = {name: Tree.scan(folder / name) for name in ("input", *_HIDDEN)}
        _refuse_leaks(trees)
        _refuse_misspelt_folders(folder)
    problems.raise_if_any()
    solve = folder / "solution/solve.sh"
    asks: dict[Ability, object] = {
        "image": settings.image,
        "desktop": settings.desktop,
        "network": settings.network == "public",
    }
    needs = sorted(ability for ability, asked in asks.items() if asked)
    return Task(
        id=settings.id or folder.name,
        format="native",
        path=folder,
        instruction=instruction,
        stager=_InputStager(trees["input"]),
        checks=checks,
        seen_digest=digest_of([instruction, trees["input"].digest, *needs]),
        grading_digest=digest_of([declared, trees["reference"].digest, trees["grader"].digest]),
        grading_method="the sealed output/, away from the agent's sandbox",
        private=(folder, *(place for name in _HIDDEN for place in trees[name].places())),
        limits=settings.limits,
        needs=frozenset(needs),
        labels=settings.model_dump(include=_LABELS, exclude_none=True),
        solution=Solution(trees["solution"], read_text(solve, 16 * MB)) if solve.exists() else None,
    )


def _instruction(path: Path) -> str:
    if not (text := read_text(path, MOST_INSTRUCTION).strip()):
        raise InputError(f"{shown(path)}: the file is empty. Say what the agent must do.")
    return text


def _checks(document: Document, folder: Path) -> tuple[tuple[WeightedCheck, ...], list[object]]:
    """The checks, and their settings in a form that comments and layout do not change."""
    items = document.data.get("checks") if isinstance(document.data, dict) else None
    problems = Problems()
    checks: list[WeightedCheck] = []
    declared: list[object] = []
    for index, item in enumerate(items if isinstance(items, list) else []):
        if not isinstance(item, dict):
            continue  # Already reported with the rest of the file.
        place: Place = ("checks", index)
        with problems.gathering(), document.blaming(place):
            if "type" not in item:
                raise SettingError("type", f"is missing. {suggest('', plugins.installed('check'))}")
            check_class = plugins.load("check", str(item["type"]), "type")
            settings = document.validate(check_class.settings_model, item, place)
            check = check_class(
                settings, Hidden(folder / "reference", Tree.scan(folder / "grader"))
            )
            name = settings.name or check.name
            checks.append(
                WeightedCheck(
                    name,
                    check,
                    settings.weight,
                    settings.gate,
                    settings.severity == "serious",
                    settings,
                )
            )
            declared.append(settings.model_dump(exclude_defaults=True, exclude={"name"}))
    problems.raise_if_any()
    if checks and not any(check.weight for check in checks):
        raise InputError(document.problem(("checks",), "give at least one a weight above 0."))
    return tuple(checks), declared


def _refuse_misspelt_folders(folder: Path) -> None:
    """Otherwise agents would be paid to start without their input."""
    for path in filter(Path.is_dir, sorted(folder.iterdir())):
        name = path.name.lower().removesuffix("s")
        if name in ("input", *_HIDDEN) and not (folder / name).exists():
            raise InputError(f"{shown(path)}: rename this folder to {name}.")


def _refuse_leaks(trees: dict[str, Tree]) -> None:
    """Links are followed when input is copied, so one could carry an answer in."""
    given = trees["input"]
    for name in _HIDDEN:
        hidden = trees[name].root.resolve()
        for entry in given.entries:
            if entry.source.is_relative_to(hidden):
                raise InputError(
                    f"{shown(given.root / entry.path)}: a link into {name}/, which the agent "
                    "must not see. Delete the link, or copy the file if it is no secret."
                )
