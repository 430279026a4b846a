"""The plugins that a task.yaml declares: its checks, with no reference yet, and its workspace."""

from dataclasses import dataclass
from pathlib import Path

from worktrial.core import registry
from worktrial.core.check import CheckClass, CheckSettings
from worktrial.core.errors import InputError, Problems, SettingError, suggest
from worktrial.core.plugin_file import blaming_plugins
from worktrial.core.task import Check, Hidden, WeightedCheck
from worktrial.core.text import Notify
from worktrial.core.workspace import Workspace
from worktrial.files.yamlfile import Document, Place


@dataclass(frozen=True)
class DeclaredCheck:
    document: Document
    place: Place
    check_class: type[CheckClass]
    settings: CheckSettings
    file_digest: str | None  # Of its code, if that is a file of the user's.

    @property
    def identity(self) -> object:
        """Its settings in a form that comments and layout do not change."""
        stated = self.settings.model_dump(mode="json", exclude_defaults=True, exclude={"name"})
        return [stated, self.file_digest] if self.file_digest else stated

    def build(self, hidden: Hidden) -> Check:
        with self.document.blaming(self.place), blaming_plugins():
            return self.check_class(self.settings, hidden)

    def weighted(self, check: Check) -> WeightedCheck:
        settings = self.settings
        return WeightedCheck(
            name=settings.name or settings.default_name(),
            check=check,
            weight=settings.weight,
            gate=settings.gate,
            serious=settings.severity == "serious",
            floor=settings.floor,
            settings=settings,
            asks_judge=settings.asks_judge,
        )


def declare_workspace(document: Document, folder: Path, notify: Notify) -> Workspace | None:
    given = document.data.get("workspace") if isinstance(document.data, dict) else None
    if not isinstance(given, dict):
        return None
    with document.blaming(place := ("workspace",)):
        if "type" not in given:
            choices = suggest("", registry.installed("workspace"))
            raise SettingError("type", f"is missing. {choices}")
        kind: type[Workspace] = registry.load("workspace", str(given["type"]), "type")
        own = {key: value for key, value in given.items() if key != "type"}
        return kind(document.validate(kind.settings_model, own, place), folder, notify)


def declare_checks(document: Document) -> list[DeclaredCheck]:
    items = document.data.get("checks") if isinstance(document.data, dict) else None
    problems = Problems()
    checks = []
    for index, item in enumerate(items if isinstance(items, list) else []):
        if not isinstance(item, dict):
            continue  # Already reported with the rest of the file.
        place: Place = ("checks", index)
        with problems.gathering(), document.blaming(place):
            if "type" not in item:
                raise SettingError(
                    "type", f"is missing. {suggest('', registry.installed('check'))}"
                )
            check_class = registry.load("check", str(item["type"]), "type")
            settings = document.validate(check_class.settings_model, item, place)
            digest = registry.file_digest("check", settings.type)
            checks.append(DeclaredCheck(document, place, check_class, settings, digest))
    problems.raise_if_any()
    if checks and not any(check.settings.weight for check in checks):
        raise InputError(document.problem(("checks",), "give at least one a weight above 0."))
    return checks
