"""The files of one HELM run: its specification, its statistics, and its requests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from worktrial.core.conditions import Conditions
from worktrial.results.logs.jsonfile import understood
from worktrial.results.logs.jsonstream import streamed
from worktrial.results.logs.shapes import Count, Shape, as_text, disclosed, setup_key_of

_OF_THE_SIZE = ("max_eval_instances", "num_train_trials", "num_trials", "eval_splits")
_SETTINGS = ("temperature", "max_tokens", "stop_sequences", "num_outputs", "max_train_instances")
_BOOKKEEPING = re.compile(
    r"num_|finish_reason|training_|inference_|batch_size|prompt_truncated|max_prob|logprob"
    r"|bits_per_byte|perplexity|ece_|platt_|bias_|acc_top|selective_"
)
_S = TypeVar("_S", bound=Shape)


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
