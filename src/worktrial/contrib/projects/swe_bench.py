"""The task format `swe_bench`. Each instance becomes a task folder in the cache, and that loads."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Self

from pydantic import Field

from worktrial.contrib.projects.swe_bench_rows import Instance, files_in, read_instances
from worktrial.plugins import (
    FormatSettings,
    InputDriver,
    InputError,
    LoadOptions,
    Settings,
    Task,
)
from worktrial.plugins.agents import ShellText
from worktrial.plugins.cli import Flags
from worktrial.plugins.files import PathText, read_yaml
from worktrial.plugins.host import (
    private_cache,
    registry,
)
from worktrial.plugins.sandboxes import Image
from worktrial.plugins.tasks import FoundTask, Search, Source, fetch
from worktrial.plugins.text import Duration, printable, shorten, shown

NAME = "swe_bench"


class Recipe(Settings):
    setup: ShellText | None = None
    build: ShellText | None = None
    test: ShellText | None = None
    image: PathText | None = None
    timeout: Duration | None = None


class SweBenchSettings(FormatSettings):
    key: ClassVar[str] = NAME

    repos: dict[str, Recipe] = Field(default_factory=dict)

    def completed(self, base: Path, flags: Flags) -> Self:
        repos = {name: _placed(recipe, base) for name, recipe in self.repos.items()}
        for path in map(Path, flags.get("swe-bench-repos", ())):
            document = read_yaml(path)
            with document.blaming(()):
                repos |= (
                    document.validate(type(self), document.data).completed(path.parent, {}).repos
                )
        return self.model_copy(update={"repos": repos})

    def risks(self) -> Iterator[str]:
        if self.repos:
            yield "it names set-up commands, which reach the network, or images"

    @classmethod
    def portable(cls, stored: dict[str, Any], relative: Callable[[str], str]) -> dict[str, Any]:
        def moved(recipe: dict[str, Any]) -> dict[str, Any]:
            return {key: relative(v) if key == "image" else v for key, v in recipe.items()}

        return {"repos": {name: moved(recipe) for name, recipe in stored["repos"].items()}}


def _placed(recipe: Recipe, base: Path) -> Recipe:
    archive = Image.named(recipe.image, base).archive if recipe.image else None
    return recipe.model_copy(update={"image": str(archive)}) if archive else recipe


class SweBenchFormat:
    settings_model = SweBenchSettings
    source_in_words = "a file of SWE-bench's instances"

    def __init__(self, settings: SweBenchSettings) -> None:
        self._repos = settings.repos

    def tasks_in(self, source: Source, search: Search) -> list[FoundTask] | None:
        url = source if isinstance(source, str) else None
        if url and not re.search(r"(?i)swe[-_]?bench", url):  # Or each URL would be fetched twice.
            return None
        path = fetch(url, notify=search.notify) if url else Path(source)
        own, found = PurePosixPath(source).suffix.lower(), []
        for file in files_in(path, own):
            suffix = own if file == path else file.suffix.lower()
            for row in read_instances(file, suffix, url or shown(file)):
                found.append(FoundTask(row.instance_id, path, NAME, self._task(row), url=url))
        return found or None

    def finish(self) -> None:
        pass

    def _task(self, row: Instance) -> "_OneTask":
        keys: dict[str, Any] = {}
        for name in ("*", row.repo, f"{row.repo}@{row.version}", row.instance_id):
            keys |= self._repos.get(name, Recipe()).model_dump(exclude_none=True)
        return _OneTask(row, keys)


@dataclass(frozen=True)
class _OneTask:
    row: Instance
    recipe: dict[str, Any]

    def hidden_places(self, folder: Path) -> list[Path]:
        return [private_cache("swe-bench")]

    async def load(self, folder: Path, options: LoadOptions) -> Sequence[Task]:
        row = self.row
        labels = {"repo": row.repo, "date": row.created_at[:10], "version": row.version}
        labels |= {"difficulty": row.difficulty, "title": row.problem_statement.strip()}
        labels = {k: shorten(printable(v.splitlines()[0]), 100) for k, v in labels.items() if v}
        if options.provider is None:  # It is only to be listed, so nothing is cloned.
            return [
                Task(row.instance_id, NAME, folder, "", InputDriver(), (), "", "", labels=labels)
            ]
        from worktrial.contrib.projects.swe_bench_task import folder_of  # Every run loads a format.

        try:
            made = await folder_of(row, self.recipe, options)
            (task,) = await registry.load("task format", "native")().load(made, options)
        except InputError as error:
            raise InputError(*(f"{row.instance_id}: {why}" for why in error.problems)) from None
        return [replace(task, format=NAME, path=folder, labels=labels, files={})]
