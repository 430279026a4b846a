"""How an experiment has Harbor's tasks run."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from worktrial.plugins import FormatSettings, InputError, SettingError
from worktrial.plugins.cli import Flags
from worktrial.plugins.files import PathText, as_list
from worktrial.plugins.sandboxes import Image


class HarborSettings(FormatSettings):
    """An experiment's `harbor` key: how Harbor's tasks are run."""

    key: ClassVar[str] = "harbor"

    verifier: Literal["snapshot", "exposed"] = "snapshot"
    allow_env: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    base_images: dict[str, PathText] = Field(default_factory=dict)
    reward: str | None = None
    scale: Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)] | None = None

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.scale and self.scale[0] == self.scale[1]:
            raise ValueError("scale should be the worst reward and the best, such as [0, 100].")
        return self

    def completed(self, base: Path, flags: Flags) -> Self:
        try:
            images = _resolved(self.base_images, base)
        except SettingError as error:
            raise SettingError(f"base_images.{error.key}", str(error)) from None
        pairs = [flag.partition("=")[::2] for flag in flags.get("base-image", ())]
        if not all(name and other for name, other in pairs):
            raise InputError(
                "--base-image: should be NAME=OTHER, such as ubuntu:24.04=my-ubuntu:1."
            )
        try:
            images |= _resolved(dict(pairs), Path.cwd())
        except SettingError as error:
            raise InputError(f"--base-image: {error}") from None
        return self.model_copy(update={"base_images": images})

    def risks(self) -> Iterator[str]:
        if self.base_images:
            yield "it names an image"
        if self.allow_env:
            yield "it passes variables to Harbor's tasks"

    @classmethod
    def portable(cls, stored: dict[str, Any], relative: Callable[[str], str]) -> dict[str, Any]:
        images = stored.get("base_images", {})
        return stored | {"base_images": {name: relative(path) for name, path in images.items()}}


def _resolved(stand_ins: dict[str, str], base: Path) -> dict[str, str]:
    """With each archive's path made absolute."""
    images = {name: Image.named(other, base, name) for name, other in stand_ins.items()}
    return {name: str(image.archive or image.name) for name, image in images.items()}
