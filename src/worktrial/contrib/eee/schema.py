"""As much of EEE 0.2 and 0.3 as is read. What older records lack is optional."""

import json
import math
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from worktrial.contrib.eee.layout import OWN_KEY, OwnRecord, OwnTrial
from worktrial.contrib.eee.messages import Message
from worktrial.plugins import InputError
from worktrial.plugins.logs import read_json, understood
from worktrial.plugins.records import Usage
from worktrial.plugins.text import shown

_VERSIONS = ("0.2.", "0.3.")
_METRIC_ON = re.compile(r"(.+?) on (.+?)(?: for scorer (.+))?")

Map = Annotated[dict[str, Any], BeforeValidator(lambda given: given or {})]
Texts = Annotated[
    list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given or [])
]


class _Loose(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, protected_namespaces=())


class _Metric(_Loose):
    metric_id: str | None = None
    metric_name: str | None = None
    evaluation_description: str | None = None
    lower_is_better: bool = False
    min_score: float | None = None
    max_score: float | None = None
    llm_scoring: Map = Field(default_factory=dict)


class _Error(_Loose):
    value: float | None = None


class _Interval(_Loose):
    lower: float
    upper: float


class _Uncertainty(_Loose):
    standard_error: _Error | None = None
    confidence_interval: _Interval | None = None
    num_samples: int | None = None


class _Score(_Loose):
    score: float = Field(allow_inf_nan=False)
    uncertainty: Annotated[_Uncertainty, BeforeValidator(lambda u: u or {})] = _Uncertainty()


class Result(_Loose):
    evaluation_name: str
    evaluation_result_id: str | None = None
    source_data: Map = Field(default_factory=dict)
    metric_config: _Metric = _Metric()
    score_details: _Score
    generation_config: Map = Field(default_factory=dict)

    @cached_property
    def _spelled_out(self) -> re.Match[str] | None:
        """Some converters name a result `METRIC on BENCHMARK`, or add `for scorer SCORER`."""
        found = _METRIC_ON.fullmatch(self.evaluation_name[:500])
        is_so = found and (found[3] or found[2] == self.source_data.get("dataset_name"))
        return found if is_so else None

    @property
    def benchmark(self) -> str:
        return self._spelled_out[2] if self._spelled_out else self.evaluation_name

    @property
    def metric(self) -> str:
        if found := self._spelled_out:
            return ":".join(filter(None, (found[3], found[1])))
        named = self.metric_config
        return named.metric_id or named.metric_name or named.evaluation_description or "score"

    @property
    def scale(self) -> tuple[float, float] | None:
        """The worst and the best score, if it has both."""
        low, high = self.metric_config.min_score, self.metric_config.max_score
        if low is None or high is None or not 0 < high - low < math.inf:
            return None
        return (high, low) if self.metric_config.lower_is_better else (low, high)


class _Source(_Loose):
    source_type: str | None = None
    source_organization_name: str | None = None
    evaluator_relationship: str | None = None
    additional_details: Map = Field(default_factory=dict)


class _Named(_Loose):
    name: str | None = None
    version: str | None = None


class _Model(_Loose):
    id: str


class Samples(_Loose):
    hash_algorithm: str | None = None
    checksum: str | None = None
    total_rows: int | None = None


class Aggregate(_Loose):
    schema_version: str
    evaluation_id: str
    source_metadata: _Source = _Source()
    eval_library: _Named = _Named()
    model_info: _Model
    evaluation_results: list[Result]
    detailed_evaluation_results: Samples | None = None


class _Input(_Loose):
    raw: str = ""
    reference: Texts = Field(default_factory=list)


class _Output(_Loose):
    raw: Texts = Field(default_factory=list)


class _Evaluation(_Loose):
    score: float | None = None
    is_correct: bool | None = None


class _Tokens(_Loose):
    input_tokens: int = Field(0, ge=0)
    output_tokens: int = Field(0, ge=0)
    total_tokens: int | None = None
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    reasoning_tokens: int | None = None

    def usage(self) -> Usage:
        return Usage(
            input=self.input_tokens,
            output=self.output_tokens,
            cache_read=self.input_tokens_cache_read or 0,
            cache_write=self.input_tokens_cache_write or 0,
            reasoning=self.reasoning_tokens or 0,
        )


class Sample(_Loose):
    evaluation_id: str | None = None
    model_id: str | None = None
    evaluation_name: str = ""
    evaluation_result_id: str | None = None
    sample_id: str
    interaction_type: str | None = None
    evaluation: _Evaluation
    token_usage: _Tokens | None = None
    performance: Map = Field(default_factory=dict)
    error: str | None = None
    metadata: Map = Field(default_factory=dict)

    @property
    def own(self) -> OwnTrial | None:
        text = self.metadata.get(OWN_KEY)
        return None if text is None else OwnTrial.model_validate_json(text)


class WholeSample(Sample):
    input: _Input = _Input()
    output: _Output | None = None
    messages: list[Message] | None = None
    interactions: list[Message] | None = None  # Their name in 0.2.0.


def read_aggregate(path: Path) -> tuple[Aggregate, OwnRecord | None]:
    given = read_json(path)
    with understood(path, ""):
        if not str(version := given["schema_version"]).startswith(_VERSIONS):
            raise InputError(
                f"{shown(path)}: is in version {version!r} of Every Eval Ever, and this worktrial "
                "reads 0.2 and 0.3. Convert the record, or upgrade worktrial."
            )
        record = Aggregate.model_validate(given)
        if (text := record.source_metadata.additional_details.get(OWN_KEY)) is None:
            return record, None
        if (own := json.loads(text)).get("version") != 1:
            raise InputError(f"{shown(path)}: was exported by a newer worktrial. Upgrade.")
        return record, OwnRecord.model_validate(own)


def results_for(sample: Sample, results: list[Result]) -> list[Result]:
    """Those that a row may count towards. Not every converter links the two by an id."""
    by_id, name = sample.evaluation_result_id, sample.evaluation_name
    return (
        [each for each in results if by_id and each.evaluation_result_id == by_id]
        or [each for each in results if name in (each.evaluation_name, each.benchmark)]
        or [each for each in results if each.source_data.get("dataset_name") == name]
    )
