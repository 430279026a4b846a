"""What an Inspect log says of itself: the system, its protocol and its own figures."""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import Field

from worktrial.plugins import Conditions, Reading, digest_of
from worktrial.plugins.logs import (
    Amount,
    Count,
    Headline,
    Shape,
    as_text,
    disclosed,
    headline_of,
    setup_key_of,
)
from worktrial.plugins.text import first_few, shorten

_PLUMBING = (
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"),
    *("adaptive_connections", "cache", "cache_prompt", "batch"),
)
# A task often sets the temperature or the output cap for itself, but hardly ever these.
_USERS_CHOICE = ("reasoning_effort", "reasoning_tokens", "reasoning_mode", "effort")
_MEANS = ("accuracy", "mean")


class _Dataset(Shape):
    name: str | None = None
    sample_ids: list[int | str] = Field(default_factory=list)


class _Config(Shape):
    epochs: int = Field(1, ge=1, le=10**6)
    limit: Any = None
    time_limit: Amount | None = None
    working_limit: Amount | None = None
    token_limit: Amount | None = None
    message_limit: Amount | None = None
    turn_limit: Amount | None = None
    cost_limit: Amount | None = None


class _Scorer(Shape):
    name: str
    options: dict[str, Any] = Field(default_factory=dict)


class _Spec(Shape):
    task: str
    model: str
    task_id: str = ""
    run_id: str = ""
    created: datetime | None = None
    task_version: int | str = 0
    task_args: dict[str, Any] = Field(default_factory=dict)
    solver: str | None = None
    solver_args: dict[str, Any] = Field(default_factory=dict)
    dataset: _Dataset = _Dataset()
    sandbox: dict[str, Any] | list[Any] | str | None = None
    model_generate_config: dict[str, Any] = Field(default_factory=dict)
    model_args: dict[str, Any] = Field(default_factory=dict)
    model_roles: dict[str, Any] = Field(default_factory=dict)
    config: _Config = _Config()
    packages: dict[str, str] = Field(default_factory=dict)
    scorers: list[_Scorer] = Field(default_factory=list)


class _Step(Shape):
    solver: str
    params: dict[str, Any] = Field(default_factory=dict)


class _Plan(Shape):
    steps: list[_Step] = Field(default_factory=list)
    config: dict[str, Any] = Field(default_factory=dict)


class _Metric(Shape):
    value: float = math.nan


class _Result(Shape):
    name: str
    scorer: str = ""
    reducer: str = "mean"
    metrics: dict[str, _Metric] = Field(default_factory=dict)

    @property
    def full_name(self) -> str:
        """As a sample's scores are named."""
        return self.name if self.scorer in ("", self.name) else f"{self.scorer}/{self.name}"


class _Declared(Shape):
    scorer: str | None = None
    score: str | None = None
    metric: str | None = None
    reducer: str | None = None

    def is_of(self, result: _Result) -> bool:
        return (self.scorer, self.score) == (result.scorer, result.name)


class _Results(Shape):
    total_samples: Count = 0
    scores: list[_Result] = Field(default_factory=list)
    headline: _Declared = _Declared()
    early_stopping: dict[str, Any] = Field(default_factory=dict)


class Header(Shape):
    status: str = "started"
    eval: _Spec
    plan: _Plan = _Plan()
    results: _Results = _Results()

    @property
    def system(self) -> str:
        return ":".join(filter(None, (self.eval.solver, self.eval.model)))

    @cached_property
    def identity(self) -> str:
        """A retry keeps the task's id, and only the oldest logs lack one."""
        spec = self.eval
        run = spec.task_id or [spec.run_id, str(spec.created)]
        return digest_of([run, spec.task, self.system_key, self.setup_key])[:32]

    @property
    def settings(self) -> dict[str, Any]:
        return disclosed(self.eval.model_generate_config | self.plan.config, _PLUMBING)

    @property
    def system_key(self) -> str:
        spec, chosen = self.eval, {name: self.settings.get(name) for name in _USERS_CHOICE}
        return digest_of([self.system, disclosed(spec.solver_args), self._model_args, chosen])

    @property
    def setup_key(self) -> str:
        steps = [[step.solver, disclosed(step.params)] for step in self.plan.steps]
        roles = {role: _model_in(given) for role, given in self.eval.model_roles.items()}
        plan = {"plan": steps, "roles": roles, "version": str(self.eval.task_version)}
        return setup_key_of(plan | self.settings | self._task_args)

    @property
    def protocol(self) -> str | None:
        """Arguments can change what a sample's id stands for."""
        given = disclosed(self.eval.task_args | {"version": self.eval.task_version or None})
        return shorten(" ".join(f"{k}={as_text(v)}" for k, v in given.items()), 200) or None

    @property
    def limits(self) -> dict[str, float | str]:
        c = self.eval.config
        return disclosed(
            {
                "time": c.time_limit,
                "working_time": c.working_limit,
                "tokens": c.token_limit,
                "messages": c.message_limit,
                "turns": c.turn_limit,
                "cost_usd": c.cost_limit,
            }
        )

    @property
    def judges(self) -> list[str]:
        named = [
            scorer.options.get(key)
            for scorer in self.eval.scorers
            for key in scorer.options
            if key.endswith(("model", "judge"))
        ]
        named.append(self.eval.model_roles.get("grader"))
        return sorted(set(filter(None, map(_model_in, named))))

    @property
    def _model_args(self) -> dict[str, Any]:
        return {f"model.{k}": v for k, v in disclosed(self.eval.model_args).items()}

    @property
    def _task_args(self) -> dict[str, Any]:
        return {f"task.{k}": v for k, v in disclosed(self.eval.task_args).items()}

    def score_names(self) -> list[str]:
        """The one that Inspect puts first, first."""
        declared = self.results.headline
        ordered = sorted(self.results.scores, key=lambda result: not declared.is_of(result))
        return [result.full_name for result in ordered]

    def headline(self, name: str, reading: Reading, trials: int) -> Headline | None:
        declared = self.results.headline
        own = [each for each in self.results.scores if each.full_name == name and each.metrics]
        own = own or [each for each in self.results.scores if each.scorer == name and each.metrics]
        if not own:
            return None
        result = min(own, key=lambda each: each.reducer != (declared.reducer or "mean"))
        wanted = [declared.metric] if declared.is_of(result) else []
        metric = next(m for m in (*wanted, *_MEANS, *result.metrics) if m in result.metrics)
        assert metric is not None
        note = None
        if result.reducer != "mean" and self.eval.config.epochs > 1:
            note = f"Inspect joined each task's repeats by '{result.reducer}', and not by the mean"
        elif metric.rpartition("/")[2] not in _MEANS:
            note = f"Inspect's '{metric}' need not be the mean of the scores"
        error = result.metrics.get("stderr", _Metric()).value
        value = result.metrics[metric].value
        return headline_of(f"{name} {metric}", value, error, trials, reading, note)

    def conditions(self) -> Conditions:
        """As far as the header tells. The samples tell of tools, judges and reasoning."""
        spec, steps = self.eval, self.plan.steps
        attempts = next(self._params("attempts", "max_attempts"), None)
        attempts = attempts.get("attempts") if isinstance(attempts, dict) else attempts
        attempts = attempts if isinstance(attempts, int) else None
        context = next(self._params("compaction", "truncation"), None)
        sandbox = spec.sandbox.get("type") if isinstance(spec.sandbox, dict) else spec.sandbox
        sandbox = sandbox[0] if isinstance(sandbox, list) and sandbox else sandbox
        split = [f"version {spec.task_version}"] * bool(spec.task_version)
        split += [f"{k} {v}" for k, v in spec.task_args.items() if k in ("split", "subset") and v]
        split += [f"limited to {spec.config.limit} samples"] * bool(spec.config.limit)
        solver_args = {f"solver.{k}": v for k, v in disclosed(spec.solver_args).items()}
        return Conditions(
            library="inspect_ai",
            library_version=spec.packages.get("inspect_ai"),
            harness=spec.solver or first_few([step.solver for step in steps], 5, "+") or None,
            model=spec.model,
            settings=self.settings | self._model_args | solver_args | self._task_args,
            limits=self.limits,
            sandbox=as_text(sandbox) if sandbox else None,
            context=None if context is None else shorten(as_text(context), 200),
            repeats=spec.config.epochs,
            submissions=attempts,
            feedback=None if attempts is None else "oracle" if attempts > 1 else "none",
            split=", ".join(split) or None,
            tasks=self.results.total_samples // spec.config.epochs
            or len(spec.dataset.sample_ids)
            or None,
            source_type="evaluation_run",
            dataset=spec.dataset.name,
        )

    def tools_named(self) -> set[str]:
        listed = (each for tools in self._params("tools") for each in _flat(tools))
        return {str(tool["name"]) for tool in listed if isinstance(tool, dict) and "name" in tool}

    def _params(self, *names: str) -> Iterator[Any]:
        for params in (self.eval.solver_args, *(step.params for step in self.plan.steps)):
            yield from (params[name] for name in names if params.get(name) is not None)


def _flat(value: Any) -> list[Any]:
    return [each for part in value for each in _flat(part)] if isinstance(value, list) else [value]


def _model_in(given: Any) -> str | None:
    """A model is given by its name, with its settings, or as one of several."""
    names = [each.get("model") if isinstance(each, dict) else each for each in _flat(given)]
    return ", ".join(name for name in names if isinstance(name, str)) or None
