"""Which metric HELM's leaderboards show for a run. The run itself does not say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path

from pydantic import Field

from worktrial.results.logs.jsonfile import read_as
from worktrial.results.logs.shapes import Shape

_LOWER_IS_BETTER = frozenset({"bits_per_byte", "toxic_frac", "wer", "wer_score"})


@dataclass(frozen=True)
class Schema:
    main: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # Metrics and splits.
    lower_is_better: frozenset[str] = _LOWER_IS_BETTER

    def main_metrics(self, groups: Sequence[str]) -> list[tuple[str, str]]:
        """The likeliest first. A run lists its groups from the widest to the narrowest."""
        sources = (self.main, _published())
        return [pair for main in sources for name in groups[::-1] for pair in main.get(name, ())]


class _Environment(Shape):
    main_name: str = ""
    main_split: str = "test"


class _Entry(Shape):
    name: str
    environment: _Environment = _Environment()
    lower_is_better: bool = False


class _SchemaFile(Shape):
    run_groups: list[_Entry] = Field(default_factory=list)
    metrics: list[_Entry] = Field(default_factory=list)


def schema_of(suite: Path) -> Schema:
    """`helm-summarize` writes the schema that it was given beside a suite's runs."""
    if not (path := suite / "schema.json").is_file():
        return Schema()
    stated = read_as(_SchemaFile, path)
    return Schema(
        {g.name: [(g.environment.main_name, g.environment.main_split)] for g in stated.run_groups},
        _LOWER_IS_BETTER | {metric.name for metric in stated.metrics if metric.lower_is_better},
    )


@cache
def _published() -> dict[str, list[tuple[str, str]]]:
    main: dict[str, list[tuple[str, str]]] = {}
    table = files(__package__).joinpath("main_metrics.txt").read_text()
    for metric, split, groups in re.findall(r"(?m)^(\S+) (\w+): (.*(?:\n .*)*)", table):
        for group in groups.split():
            main.setdefault(group, []).append((metric, split))
    return main
