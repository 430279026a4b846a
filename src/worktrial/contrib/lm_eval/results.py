"""What lm-eval's results file says: the model, each task's protocol, and the totals."""

import re
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pydantic import Field

from worktrial.plugins import Conditions, digest_of
from worktrial.plugins.logs import Count, Shape, as_text, day_of, disclosed, setup_key_of
from worktrial.plugins.text import first_few

_NAMING = ("pretrained", "model", "path", "engine")
_PLUMBING = (
    *("trust_remote_code", "parallelize", "device", "batch_size", "num_concurrent", "max_retries"),
    *("timeout", "tensor_parallel_size", "data_parallel_size", "gpu_memory_utilization"),
)
_RENAMED = {"max_gen_toks": "max_tokens", "max_new_tokens": "max_tokens"}
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # In a function's name, and different in every run.


class _TaskConfig(Shape):
    dataset_path: str | None = None
    dataset_name: str | None = None
    test_split: str | None = None
    validation_split: str | None = None
    output_type: str | None = None
    num_fewshot: Count | None = None
    doc_to_text: Any = None
    description: Any = None
    generation_kwargs: dict[str, Any] = Field(default_factory=dict)


class _Config(Shape):
    model: str = ""
    model_args: str | dict[str, Any] = ""
    gen_kwargs: str | dict[str, Any] = ""
    limit: float | None = None
    random_seed: int | None = None


class _Size(Shape):
    effective: Count = 0


class Results(Shape):
    results: dict[str, dict[str, Any]]
    group_subtasks: dict[str, list[str]] = Field(default_factory=dict)
    configs: dict[str, _TaskConfig] = Field(default_factory=dict)
    versions: dict[str, Any] = Field(default_factory=dict)
    higher_is_better: dict[str, Any] = Field(default_factory=dict)
    sizes: dict[str, _Size] = Field(default_factory=dict, alias="n-samples")
    config: _Config = _Config()
    date: float | datetime | None = None
    lm_eval_version: str | None = None
    model_name: str = ""
    system_instruction_sha: str | None = None
    chat_template_sha: str | None = None
    fewshot_as_multiturn: bool = False

    @cached_property
    def system(self) -> str:
        named = (str(self._model_args[key]) for key in _NAMING if key in self._model_args)
        return self.model_name or next(named, self.config.model) or "unnamed"

    @cached_property
    def identity(self) -> str:
        return digest_of([self.system, self.system_key, str(self.date), self.results])[:32]

    @cached_property
    def day(self) -> str | None:
        date = self.date
        return day_of(datetime.fromtimestamp(date, UTC) if isinstance(date, float) else date)

    @cached_property
    def system_key(self) -> str:
        return digest_of([self.config.model, self._own_settings, _pairs(self.config.gen_kwargs)])

    def setup_key(self, tasks: list[str]) -> str:
        configs = [self.configs.get(task, _TaskConfig()) for task in tasks]
        prompts = sorted(
            {_ADDRESS.sub("", as_text([c.description, c.doc_to_text])) for c in configs}
        )
        return setup_key_of(self._task_settings(configs) | {"prompts": prompts})

    @cached_property
    def _model_args(self) -> dict[str, Any]:
        return _pairs(self.config.model_args)

    @property
    def _own_settings(self) -> dict[str, Any]:
        args = disclosed(self._model_args, (*_NAMING, *_PLUMBING))
        prompting = {
            "chat_template": (self.chat_template_sha or "")[:12],
            "system_instruction": (self.system_instruction_sha or "")[:12],
            "fewshot_as_multiturn": self.fewshot_as_multiturn or None,
        }
        return {f"model.{name}": value for name, value in args.items()} | disclosed(prompting)

    def _task_settings(self, configs: list[_TaskConfig]) -> dict[str, Any]:
        generation = configs[0].generation_kwargs
        shots = sorted({c.num_fewshot for c in configs if c.num_fewshot is not None})
        given = {_RENAMED.get(name, name): value for name, value in generation.items()}
        return disclosed(given | {"num_fewshot": shots[0] if len(shots) == 1 else shots})

    def benchmarks(self) -> dict[str, list[str]]:
        """Each with its tasks. A group that has a figure of its own, as MMLU has, is one."""
        within = {name for members in self.group_subtasks.values() for name in members}
        waiting = [name for name in self.results if name not in within]
        waiting += [g for g in self.group_subtasks if g not in within and g not in self.results]
        found: dict[str, list[str]] = {}
        for name in waiting:  # It grows with the members of groups that have no figure.
            if self.metrics(name):
                found[name] = self._tasks_in(name)
            else:
                waiting += [
                    each for each in self.group_subtasks.get(name, ()) if each not in waiting
                ]
        return found

    def _tasks_in(self, group: str) -> list[str]:
        names = [group]
        for name in names:
            names += [each for each in self.group_subtasks.get(name, ()) if each not in names]
        return [name for name in names if not self.group_subtasks.get(name)]

    def metrics(self, benchmark: str) -> dict[str, float]:
        """By `METRIC,FILTER`, or the metric alone if it has no filter. Likely scores come first."""
        figures = {
            name.removesuffix(",none"): float(value)
            for name, value in self.results.get(benchmark, {}).items()
            if isinstance(value, int | float)
            and not re.search(r"_stderr(,|$)|^samples?(_len)?$", name)
        }

        def unlikely(name: str) -> tuple[bool, bool]:
            return not self.rises(benchmark, name), not 0 <= figures[name] <= 1

        return {name: figures[name] for name in sorted(figures, key=unlikely)}

    def rises(self, benchmark: str, metric: str) -> bool:
        """Whether more is better. Old files do not say."""
        name = metric.partition(",")[0]
        said = (self.higher_is_better.get(benchmark) or {}).get(name)
        return bool(said) if said is not None else not re.search("perplexity|ppl|bits_per", name)

    def standard_error(self, benchmark: str, metric: str) -> float | None:
        name, _, way = metric.partition(",")
        figures = self.results[benchmark]
        error = figures.get(f"{name}_stderr,{way or 'none'}", figures.get(f"{name}_stderr"))
        return float(error) if isinstance(error, int | float) else None

    def size(self, tasks: list[str]) -> int:
        return sum(self.sizes.get(task, _Size()).effective for task in tasks)

    def conditions(self, benchmark: str, tasks: list[str], metric: str) -> Conditions:
        configs = [self.configs.get(task, _TaskConfig()) for task in tasks or [benchmark]]
        first, version = configs[0], self.versions.get(benchmark)
        split = [first.test_split or first.validation_split]
        split += [f"version {version}"] * isinstance(version, int | float)
        split += [f"limited to {self.config.limit:g}"] if self.config.limit else []
        seed = disclosed({"seed": self.config.random_seed})
        return Conditions(
            library="lm_eval",
            library_version=self.lm_eval_version,
            model=self.system,
            settings=self._task_settings(configs) | self._own_settings | seed,
            tools=[],
            repeats=1,
            submissions=1,
            feedback="none",
            split=", ".join(filter(None, split)) or None,
            tasks=self.size(tasks) or None,
            metric=metric,
            agentic=False,
            generates=first.output_type in (None, "generate_until"),
            source_type="evaluation_run",
            dataset=first_few(sorted({c.dataset_path for c in configs if c.dataset_path})) or None,
        )


def _pairs(given: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    pairs = (part.partition("=") for part in given.split(","))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}
