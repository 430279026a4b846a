"""What every reader needs to take values from a log: lenient types, safe paths, no secrets."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from worktrial.core.records import Usage
from worktrial.core.text import shorten
from worktrial.core.tree import digest_of

Count = Annotated[int, Field(ge=0, le=10**15)]
Amount = Annotated[float, Field(ge=0, le=1e15)]

_SECRET = re.compile(
    r"(?i)(api|access|secret|private)[-_]?key|(^|[-_])(key|token)$|secret|passw|credential|header"
    r"|authorization"
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/@\s]+@|\?\S*=\S*")
# What is worth grouping by. Other metadata often holds the answer, so it is not taken.
_LABELS = ("category", "subject", "domain", "topic", "difficulty", "level", "language", "repo")


class Shape(BaseModel):
    """Part of a log. Keys that are not named are ignored, and null stands for the default."""

    model_config = ConfigDict(defer_build=True)  # Every reader is loaded, and few are used.

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


def inside(folder: Path, relative: str) -> Path | None:
    """The file or folder that a log names, unless it is absent or lies outside the log's folder."""
    try:
        real = Path(os.path.realpath(folder / relative, strict=True))
    except (OSError, ValueError):
        return None
    return real if real.is_relative_to(folder.resolve()) else None


def disclosed(settings: Mapping[str, Any], without: Iterable[str] = ()) -> dict[str, Any]:
    """Those that are set, with no key or password. `without` have no bearing on a result."""
    kept, unwanted = {}, set(without)
    for name, given in settings.items():
        value = _public(given)
        if name not in unwanted and not _SECRET.search(name) and value not in (None, {}, [], ""):
            kept[name] = value
    return kept


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return disclosed(value)
    if isinstance(value, list):
        return list(map(_public, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        return _LOGIN_IN_URL.sub("", value)
    return value


def setup_key_of(parts: Mapping[str, Any]) -> str:
    """Each part has a digest of its own, so that two set-ups can be named by where they differ."""
    return ".".join(sorted(digest_of(part)[:8] for part in parts.items())) or "plain"


def labels_in(metadata: Mapping[str, Any]) -> dict[str, str]:
    found = {name: metadata.get(name) for name in _LABELS}
    return {n: shorten(str(v), 200) for n, v in found.items() if isinstance(v, str | int | float)}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def day_of(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return (moment.astimezone(UTC) if moment.tzinfo else moment).date().isoformat()


def total_cost(parts: Iterable[tuple[bool, float | None]]) -> float | None:
    """Each part is whether it used tokens, and its cost. One such without a cost hides the sum."""
    costs = [cost for used, cost in parts if used or cost]
    return sum(filter(None, costs)) if costs and all(costs) else None


def total_usage(usages: Iterable[Usage]) -> Usage | None:
    parts = list(usages)
    sums = {name: sum(getattr(part, name) for part in parts) for name in Usage.model_fields}
    return Usage(**sums) if parts else None


def spend_columns(usage: Usage | None) -> dict[str, int]:
    return {} if usage is None else {"tokens": usage.tokens, "output_tokens": usage.output}


def limits_column(limits: Mapping[str, float | str]) -> str | None:
    """As a run has it."""
    terms = (f"{k}={v}" if isinstance(v, str) else f"{k}={v:.15g}" for k, v in limits.items())
    return " ".join(terms) or None


def lacking(found: int, wanted: int) -> str | None:
    """What to say of a log that should hold `wanted` trials."""
    if not found:
        return f"has only totals, and none of its {f'{wanted:,} ' if wanted else ''}trials"
    return f"holds {found:,} of its {wanted:,} trials" if found < wanted else None
