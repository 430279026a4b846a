"""Reads which images are to stand in for those that tasks name."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from worktrial.core.environment import Image
from worktrial.core.errors import InputError, SettingError


def resolved(stand_ins: Mapping[str, str], base: Path) -> dict[str, str]:
    """With each archive's path made absolute. Raises a `SettingError`."""
    images = {name: Image.named(other, base, name) for name, other in stand_ins.items()}
    return {name: str(image.archive or image.name) for name, image in images.items()}


def from_flags(flags: Sequence[str]) -> dict[str, str]:
    pairs = [flag.partition("=")[::2] for flag in flags]
    if not all(name and other for name, other in pairs):
        raise InputError("--base-image: should be NAME=OTHER, such as ubuntu:24.04=my-ubuntu:1.")
    try:
        return resolved(dict(pairs), Path.cwd())
    except SettingError as error:
        raise InputError(f"--base-image: {error}") from None
