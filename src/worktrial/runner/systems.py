"""Turns an experiment's agents into systems: checked, named, and identified by digest."""

import json
import os
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.agents.function.harness import PythonFunction
from worktrial.agents.simple import DirectModel
from worktrial.core import registry
from worktrial.core.agent import (
    API_IN_WORDS,
    OWN_KEYS,
    AgentSettings,
    Harness,
    Traits,
    function_name,
)
from worktrial.core.errors import Problems, SettingError
from worktrial.core.plan import SystemRecord
from worktrial.core.plugin_file import blaming_plugins
from worktrial.core.responder import Responder
from worktrial.core.task import Task
from worktrial.core.tree import Tree, digest_of
from worktrial.files.yamlfile import Place
from worktrial.gateway.access import SHORTEST_KEY, secret_variables
from worktrial.gateway.script import Script, read_script
from worktrial.gateway.upstream import (
    ACCESS_KEYS,
    BEARER_VARIABLE,
    Upstream,
    key_variables,
    resolve_upstream,
)
from worktrial.runner.agent_files import scan_agent_files
from worktrial.runner.experiment import Experiment

DEFAULT_SUBMISSIONS = 10
_IN_IDENTITY = {
    *("harness", "model", "api", "side_models", "allow_features"),
    *("command", "function", "settings", "bridges"),
}
_OF_A_SERVICE = {"url", "headers", "request", "reply"}
_RECORDED_OR_SHOWN = {"command", "settings", "env", "api_key_command", *_OF_A_SERVICE}
_MODEL_KEYS = (*ACCESS_KEYS, "api", "side_models", "allow_features", "price", "script")


@dataclass(frozen=True)
class System:
    record: SystemRecord
    place: Place  # In the experiment, for messages.
    harness: Harness | DirectModel | Responder
    env: dict[str, str]
    upstream: Upstream | None
    script: Script | None
    files: Tree | None
    secrets: frozenset[str] = frozenset()  # Which an agent that is called could come to repeat.
    notes: Path | None = None  # Where what it is seen to use is noted.
    cautions: tuple[str, ...] = ()  # For the user, before any trial.

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def asks_directly(self) -> bool:
        return isinstance(self.harness, DirectModel)

    @property
    def is_launched(self) -> bool:
        return not (self.asks_directly or self.record.is_called)

    @property
    def may_spend(self) -> bool:
        """In a way that the run's budget counts."""
        return self.upstream is not None or self.record.service is not None

    def needs_sandbox(self, task: Task) -> bool:
        return self.is_launched or task.question is None

    def needs_bridge_host(self, task: Task) -> bool:
        if self.is_launched:
            return bool(self.bridges_for(task))
        return self.record.is_called and task.app is not None

    def bridges_for(self, task: Task) -> set[str]:
        wanted = {
            "shell": self.record.runs_in == "host" and self.is_launched,
            "desktop": "desktop" in task.environment.needs,
            "task": task.environment.tool_servers,  # The MCP servers that it brings.
            "app": task.app,
            "submit": self.record.feedback,
        }
        return {*self.record.bridges, *(name for name, is_wanted in wanted.items() if is_wanted)}


def resolve_systems(experiment: Experiment, private: Set[Path]) -> list[System]:
    problems = Problems()
    systems: dict[str, System] = {}
    twins: Counter[str] = Counter()
    for index in range(len(experiment.settings.agents)):
        with problems.gathering(), experiment.document.blaming(("agents", index)):
            system = _resolve(experiment, index, private)
            if system.name in systems:
                raise SettingError("name", f"two agents are called '{system.name}'. Name each.")
            # Names are no part of identity. One system under two names is still measured twice.
            digest = system.record.digest
            twins[digest] += 1
            if twins[digest] > 1:
                record = system.record.model_copy(
                    update={"digest": digest_of([digest, twins[digest]])}
                )
                system = replace(system, record=record)
            systems[system.name] = system
    problems.raise_if_any()
    return list(systems.values())


def _resolve(experiment: Experiment, index: int, private: Set[Path]) -> System:
    agent, place = experiment.settings.agents[index], ("agents", index)
    base = experiment.base_of("agents")
    harness_class = registry.load("harness", agent.harness, "harness")
    traits: Traits = harness_class.traits
    _refuse_unused_keys(agent, traits)
    if traits.settings is not None:
        experiment.document.validate(traits.settings, agent.settings, (*place, "settings"))
    with blaming_plugins():
        harness: Harness | DirectModel | Responder = harness_class(agent)
    is_called = hasattr(harness, "open") and not hasattr(harness, "launch")
    if is_called and _protocol(agent, experiment):
        raise SettingError("feedback", f"the {agent.harness} harness takes no feedback.")
    source = harness.locate(base) if isinstance(harness, PythonFunction) else None
    if isinstance(harness, DirectModel) and _protocol(agent, experiment):
        raise SettingError("feedback", "the model harness answers once, and takes no feedback.")
    upstream = _upstream(agent, traits)
    script = read_script(base / agent.script) if agent.script else None
    keys = real_keys(experiment)
    for name, value in agent.model_dump(include=_RECORDED_OR_SHOWN).items():
        if any(key in json.dumps(value) for key in keys):
            raise SettingError(name, "holds a real API key. The agent is given a key of its own.")
    files = None
    if agent.files:
        files = scan_agent_files(base / os.path.expanduser(agent.files), private, keys)
    facts = {
        **agent.model_dump(include=_IN_IDENTITY),
        **_protocol(agent, experiment),
        "runs_in": "host" if _runs_on_host(agent, traits) or is_called else None,
        "version": getattr(harness, "version", None),
        "base_url": upstream.base_url if upstream else None,
        "harness_digest": registry.file_digest("harness", agent.harness),
        "source_digest": source.digest if source else None,
        "service": agent.url and agent.model_dump(include=_OF_A_SERVICE, exclude_defaults=True),
        "files_digest": files.digest if files else None,
        "script_digest": digest_of(script.model_dump(exclude_defaults=True)) if script else None,
    }
    facts = {name: value for name, value in facts.items() if value}
    record = SystemRecord(
        name=default_name(agent),
        digest="",
        env=tuple(agent.env),
        sees_solution=traits.needs_solution,
        is_called=is_called,
        confined=not (is_called or (agent.command and "runs_in" in facts)),
        **facts,
    )
    record = record.model_copy(update={"digest": record.digest_with(agent.env)})
    secrets = frozenset(keys).union(getattr(harness, "secrets", ()))
    return System(record, place, harness, agent.env, upstream, script, files, secrets)


def default_name(agent: AgentSettings) -> str:
    if agent.name:
        return agent.name
    own = function_name(agent.function) if agent.function else agent.harness
    name = f"{own}:{agent.model}" if agent.model else own
    return f"{name}+feedback={agent.feedback}" if agent.feedback else name


def _protocol(agent: AgentSettings, experiment: Experiment) -> dict[str, object]:
    feedback = agent.feedback or experiment.settings.feedback
    submissions = agent.submissions or experiment.settings.submissions
    if feedback is None and submissions is None:
        return {}
    return {"feedback": feedback or "none", "submissions": submissions or DEFAULT_SUBMISSIONS}


def _runs_on_host(agent: AgentSettings, traits: Traits) -> bool:
    if agent.runs_in not in (None, *traits.runs_in):
        raise SettingError("runs_in", f"{agent.harness} can run only in the {traits.runs_in[0]}.")
    return (agent.runs_in or traits.runs_in[0]) == "host"


def _refuse_unused_keys(agent: AgentSettings, traits: Traits) -> None:
    for key in (*OWN_KEYS, *([] if traits.apis else ["model"])):
        if key not in traits.keys and getattr(agent, key) is not None:
            raise SettingError(key, f"the {agent.harness} harness takes no {key}. Delete it.")
    for key in _MODEL_KEYS:
        if agent.model is None and key not in traits.keys and getattr(agent, key):
            raise SettingError(key, "means nothing without a `model`. Add one, or delete this.")
    if agent.bridges and not traits.speaks_mcp:
        raise SettingError("bridges", f"{agent.harness} has no MCP, so cannot use one. Delete it.")
    if "\0" in "".join([agent.command or "", *agent.env.values()]):
        raise SettingError("", "a command or a variable holds a NUL character. Delete it.")


def _upstream(agent: AgentSettings, traits: Traits) -> Upstream | None:
    if agent.model is None:
        if traits.needs_model:
            examples = {
                "messages": "anthropic/claude-sonnet-4-6",
                "gemini": "google/gemini-2.5-pro",
            }
            example = examples.get(traits.apis[0], "openai/gpt-5")
            raise SettingError("model", f"{agent.harness} needs a model: {agent.harness}:{example}")
        return None
    upstream = resolve_upstream(agent, agent.side_models)
    if not (shared := tuple(api for api in upstream.apis if api in traits.apis)):
        speaks, served = (
            " or ".join(API_IN_WORDS[api] for api in apis) for apis in (traits.apis, upstream.apis)
        )
        raise SettingError(
            "model",
            f"{agent.harness} speaks {speaks}, and {agent.model} is served by {served}. "
            + ("Delete `api`." if agent.api else "Choose a model of another provider."),
        )
    also = frozenset(agent.allow_features)
    return replace(upstream, apis=shared, maps_other_models=traits.needs_model, allow_features=also)


def real_keys(experiment: Experiment) -> set[str]:
    variables = {*key_variables(), BEARER_VARIABLE, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}
    for model in experiment.settings.models:
        variables |= secret_variables(model)
    return {
        key for name in variables if len(key := os.environ.get(name, "").strip()) >= SHORTEST_KEY
    }
