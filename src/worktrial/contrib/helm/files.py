"""The files of one HELM run: its specification, statistics and requests, and its suite's schema."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from worktrial.plugins import Conditions
from worktrial.plugins.logs import (
    Count,
    Shape,
    as_text,
    disclosed,
    read_as,
    setup_key_of,
    streamed,
    understood,
)

_OF_THE_SIZE = ("max_eval_instances", "num_train_trials", "num_trials", "eval_splits")
_SETTINGS = ("temperature", "max_tokens", "stop_sequences", "num_outputs", "max_train_instances")
_BOOKKEEPING = re.compile(
    r"num_|finish_reason|training_|inference_|batch_size|prompt_truncated|max_prob|logprob"
    r"|bits_per_byte|perplexity|ece_|platt_|bias_|acc_top|selective_"
)
_S = TypeVar("_S", bound=Shape)
_LOWER_IS_BETTER = frozenset({"bits_per_byte", "toxic_frac", "wer", "wer_score"})


class RunSpec(Shape):
    name: str
    adapter_spec: dict[str, Any]
    groups: list[str] = Field(default_factory=list)

    @property
    def model(self) -> str:
        return as_text(self.adapter_spec.get("model") or self.adapter_spec["model_deployment"])

    @property
    def benchmark(self) -> str:
        """The run's name, less what is said there of the model and of how it is asked."""
        scenario, _, rest = self.name.partition(":")
        others = {*self.adapter_spec, "model_deployment", "data_augmentation", "groups", "stop"}
        own = [arg for arg in rest.split(",") if arg and arg.partition("=")[0] not in others]
        return ":".join(filter(None, (scenario, ",".join(own))))

    @property
    def method(self) -> str:
        return as_text(self.adapter_spec.get("method", ""))

    @property
    def setup_key(self) -> str:
        return setup_key_of(disclosed(self.adapter_spec, ("model", *_OF_THE_SIZE)))

    def conditions(self, metric: str, split: str, tasks: int) -> Conditions:
        adapter = self.adapter_spec
        return Conditions(
            library="helm",
            harness=self.method or None,
            model=self.model,
            settings=disclosed(
                {name: adapter.get(name) for name in (*_SETTINGS, "model_deployment")}
            ),
            tools=[],
            repeats=adapter.get("num_train_trials"),
            submissions=1,
            feedback="none",
            split=split or None,
            tasks=tasks or None,
            metric=metric,
            agentic=False,
            generates=not re.search("separate|language_modeling", self.method),
            source_type="evaluation_run",
            dataset=self.benchmark,
        )


class _Name(Shape):
    name: str
    split: str = ""
    sub_split: str | None = None
    perturbation: Any = None


class Stat(Shape):
    name: _Name
    mean: float | None = None

    @property
    def is_plain(self) -> bool:
        """Of a whole split, and with the inputs as they were written."""
        name = self.name
        return self.mean is not None and name.perturbation is None and name.sub_split is None


def may_be_score(metric: str) -> bool:
    return not _BOOKKEEPING.match(metric)


class InstanceStats(Shape):
    instance_id: str
    train_trial_index: Count = 0
    perturbation: Any = None
    stats: list[Stat]


class _Text(Shape):
    text: str = ""


class _Reference(Shape):
    output: _Text = _Text()
    tags: list[str] = Field(default_factory=list)


class _Instance(Shape):
    id: str
    references: list[_Reference] = Field(default_factory=list)
    perturbation: Any = None


class _Request(Shape):
    prompt: str = ""
    messages: list[dict[str, Any]] = Field(default_factory=list)


class _Result(Shape):
    success: bool = True
    error: str = "The request failed."
    completions: list[_Text] = Field(default_factory=list)
    request_datetime: float | None = None


class RequestState(Shape):
    instance: _Instance
    train_trial_index: Count = 0
    request: _Request = _Request()
    result: _Result = _Result()


@dataclass(frozen=True, slots=True)
class Asked:
    """Where an instance's first request lies, and how its requests went."""

    offset: int
    time: float | None
    error: str | None


def listed_in(path: Path, shape: type[_S]) -> Iterator[_S]:
    if path.exists():
        with streamed(path) as stream:
            for number, (_, given) in enumerate(stream.items(), 1):
                with understood(path, f"item {number:,}"):
                    item = shape.model_validate(given)
                yield item


def requests_in(path: Path) -> dict[tuple[str, int], Asked]:
    asked: dict[tuple[str, int], Asked] = {}
    if not path.exists():
        return asked
    with streamed(path) as stream:
        for key in stream.each_key():
            if key != "request_states":
                stream.skip()
                continue
            for number, (offset, given) in enumerate(stream.items(), 1):
                with understood(path, f"request {number:,}"):
                    state = RequestState.model_validate(given)
                which, result = (state.instance.id, state.train_trial_index), state.result
                if state.instance.perturbation is None and not (which in asked and result.success):
                    error = None if result.success else result.error
                    asked[which] = Asked(offset, result.request_datetime, error)
    return asked


@dataclass(frozen=True)
class Schema:
    """Which metric HELM's leaderboards show for a run. The run itself does not say."""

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
