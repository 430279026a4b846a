"""The keys of a task.yaml, and the variants and seeds that they call for."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from worktrial.core.agent import ShellText
from worktrial.core.check import InsidePath
from worktrial.core.environment import Hardware, ImageSetting, Network, NetworkSetting
from worktrial.core.errors import SettingError, suggest
from worktrial.core.settings import Limits, PathText, Settings, as_list
from worktrial.core.task import Draw
from worktrial.core.text import shown
from worktrial.core.tree import digest_of
from worktrial.tasks.app_files import AppSetting, UserSetting
from worktrial.tasks.format import LoadOptions
from worktrial.tasks.locked import LOCK_FILE
from worktrial.tasks.setup import Service

FORMAT_VERSION = 1
LABELS = {"title", "tier", "industry", "occupation", "human_minutes"}
MAX_LABEL = 500  # Characters.
_SEEDS = 2**31  # Every language's random generator takes such a seed.

# The findings of `task check` that rest on a guess, and so can be wrong about a sound task.
Waivable = Literal["leak", "unstated", "damage", "reformatting", "seeds", "shortcut", "rubric"]


class Variant(Settings):
    seed: int | None = Field(None, ge=0, lt=_SEEDS)


def _as_variants(value: object) -> object:
    """A list of names will do, and so will a name with nothing after it."""
    if isinstance(value, list):
        return {str(name): {} for name in value}
    return {k: v or {} for k, v in value.items()} if isinstance(value, dict) else value


class Data(Settings):
    source: str = Field(alias="from", min_length=1)
    sha256: Annotated[str, AfterValidator(str.lower)] | None = None


def _place_for_data(path: str) -> str:
    if path.partition("/")[0] not in ("input", "reference"):
        raise ValueError(f"'{path}' should be input or reference, or a path within one of them.")
    return path


_DataPlace = Annotated[InsidePath, AfterValidator(_place_for_data)]
_Data = Annotated[Data, BeforeValidator(lambda d: {"from": d} if isinstance(d, str) else d)]
_ServiceName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Service = Annotated[Service, BeforeValidator(lambda s: {"run": s} if isinstance(s, str) else s)]


def _as_labels(given: object) -> object:
    """An empty one is left out. `variant` is the name of the task's own variant in results."""
    if not isinstance(given, dict):
        return {} if given is None else given
    return {
        "task_variant" if name == "variant" else name: str(v).lower() if type(v) is bool else v
        for name, v in given.items()
        if v not in (None, "")
    }


_LabelName = Annotated[str, Field(min_length=1, max_length=100)]
_Labels = Annotated[
    dict[_LabelName, Annotated[str, Field(max_length=MAX_LABEL)]], BeforeValidator(_as_labels)
]


class TaskFile(Settings):
    version: int = Field(FORMAT_VERSION, ge=1)
    extends: PathText | None = None  # `read_task_file` has laid the task over that file.
    id: str | None = Field(None, min_length=1, max_length=200)
    title: str | None = None
    tier: str | None = None
    industry: str | None = None
    occupation: str | None = None
    human_minutes: float | None = Field(None, gt=0)
    labels: _Labels = Field(default_factory=dict)
    os: Literal["linux", "windows"] = "linux"
    image: ImageSetting | None = None
    needs: Hardware = Hardware()
    desktop: bool = False
    network: NetworkSetting = Network()
    setup: ShellText | None = Field(None, min_length=1)
    services: dict[_ServiceName, _Service] = Field(default_factory=dict)
    data: dict[_DataPlace, _Data] = Field(default_factory=dict)
    instruction: PathText = "instruction.md"  # Several tasks may share one.
    workspace: dict[str, Any] | None = None  # The plugin of its `type` checks the other keys.
    app: AppSetting | None = None
    user: UserSetting | None = None
    limits: Limits = Limits()
    generator: ShellText | None = Field(None, min_length=1)
    shared: PathText | None = None
    variants: Annotated[dict[str, Variant], BeforeValidator(_as_variants)] = Field(
        default_factory=dict
    )
    canary: str | None = Field(None, min_length=12, max_length=500)
    noop_passes: bool = False
    waive: Annotated[list[Waivable], BeforeValidator(as_list)] = Field(default_factory=list)
    checks: list[dict[str, Any]] = Field(min_length=1)

    def limits_with_needs(self) -> Limits:
        """A task that needs more memory than a trial may use by default gets that much."""
        memory = self.needs.memory
        if memory is None or memory <= self.limits.memory:
            return self.limits
        return self.limits.overridden_by(Limits(memory=memory))

    def check_against(self, folder: Path) -> None:
        if self.shared and not (folder / self.shared).is_dir():
            raise SettingError("shared", f"there is no folder {shown(folder / self.shared)}.")
        for name in sorted(
            self.labels.keys() & (LABELS & self.model_fields_set | {"human_minutes"})
        ):
            raise SettingError("labels", f"{name} has a key of its own, beside `labels`. Use that.")
        if "memory" in self.limits.model_fields_set and self.limits_with_needs() != self.limits:
            raise SettingError("needs", "asks for more memory than `limits` allows. Raise that.")
        if self.workspace is not None and (self.app or self.user):
            raise SettingError("workspace", "cannot go with an `app` or a `user`. Delete one.")
        if self.generator and (folder / LOCK_FILE).exists():
            raise SettingError("generator", f"makes the reference, so delete {LOCK_FILE}.")
        if (folder / LOCK_FILE).exists() and any(p.startswith("reference") for p in self.data):
            raise SettingError("data", f"brings the reference, so delete {LOCK_FILE}.")
        for name, variant in self.variants.items():
            if not re.fullmatch(r"\w[\w-]{0,39}", name):
                raise SettingError("variants", f"name '{name}' with letters, digits and - only.")
            if variant.seed is not None and not self.generator:
                raise SettingError("variants", f"the seed of {name} needs a `generator`.")
        for path in filter(Path.is_dir, sorted(folder.glob("variants/*"))):
            if path.name not in self.variants:
                mend = suggest(path.name, self.variants) if self.variants else ""
                raise SettingError("variants", f"does not name {shown(path)}. Add it. {mend}")


def draws_of(task_id: str, settings: TaskFile, options: LoadOptions) -> Sequence[Draw]:
    variants = settings.variants or ({"fresh": Variant()} if settings.generator else {})
    if task_id in options.draws:
        return [d for d in options.draws[task_id] if d.variant in (variants or [None])]
    if not variants:
        return [Draw()]
    draws = []
    for name, variant in variants.items():
        if options.variants and name not in options.variants:
            continue
        if variant.seed is not None or not settings.generator:
            draws.append(Draw(name, variant.seed))
        else:
            repeats = range(1, options.repeats + 1)
            seed = options.seed if options.drawn_seed is None else options.drawn_seed
            draws += [Draw(name, _fresh_seed(seed, n), n) for n in repeats]
    return draws


def _fresh_seed(experiment_seed: int, repeat: int) -> int:
    """Consecutive, so that no two repeats can draw the same."""
    return (int(digest_of(["seed", experiment_seed])[:8], 16) + repeat) % _SEEDS
