"""A protocol in EEE's fields, and back."""

import math
from typing import Any

from worktrial.contrib.eee.layout import model_id_of
from worktrial.contrib.eee.messages import as_texts
from worktrial.contrib.eee.schema import Aggregate, Result
from worktrial.plugins import Conditions
from worktrial.plugins.results import About, stated

_DECODING = ("temperature", "top_p", "top_k")
_LIMITS = {"time": "time_limit", "messages": "message_limit", "tokens": "token_limit"}
_FEEDBACK = {"none": "none", "oracle": "answer_feedback"}
_TOLD = {"none": "A receipt that is the same whatever the result.", "oracle": "Its score."}
# The other names under which Evaluation Cards looks for each.
_ALIASES = {
    "harness": ("harness", "scaffold", "framework"),
    "harness_version": ("harness_version",),
    "context": ("compaction", "context_management", "truncation"),
    "split": ("split", "eval_split", "subset"),
    "user": ("user_model",),
    "repeats": ("epochs", "num_runs", "repeats", "n_trajectories"),
    "tasks": ("n_tasks", "n_samples", "sample_size"),
}

Json = dict[str, Any]


def model_info(name: str, about: About) -> Json:
    developer, model = model_id_of(name)
    details = about.model_dump(include={"deployment_type", "model_availability"})
    identity = {"name": name, "id": f"{developer}/{model}", "developer": developer}
    return identity | {"additional_details": details}


def generation_config(c: Conditions) -> Json:
    numbers = {name: value for name, value in c.settings.items() if _is_number(value)}
    limits = {key: c.limits.get(name) for name, key in _LIMITS.items()}
    protocol = {
        "feedback": _FEEDBACK.get(c.feedback or "", "unknown"),
        **{f"limit_{name}": limit for name, limit in c.limits.items()},
        "compaction": c.context,
        "network": c.network,
    }
    agent = {
        "available_tools": [{"name": name} for name in c.tools or ()],
        "additional_details": _texts(protocol),
    }
    arguments = {
        **{name: numbers.get(name) for name in _DECODING},
        "max_tokens": int(numbers.get("max_tokens", 0)) or None,
        "reasoning": c.reasons,
        "agentic_eval_config": stated(agent) if c.agentic else None,
        "eval_plan": stated({"name": c.harness, "config": _texts({"version": c.harness_version})}),
        "eval_limits": {key: math.ceil(n) for key, n in limits.items() if isinstance(n, float)},
        "sandbox": stated({"type": c.sandbox, "config": c.image}),
        "max_attempts": c.submissions,
        "incorrect_attempt_feedback": _TOLD.get(c.feedback or "") if c.submissions != 1 else None,
    }
    details = {
        "temperature_raw" if name == "temperature" else name: value
        for name, value in c.settings.items()
    }
    details |= {names[0]: getattr(c, field) for field, names in _ALIASES.items()}
    details |= protocol | {key: limit for key, limit in limits.items() if limit}
    return stated({"generation_args": stated(arguments), "additional_details": _texts(details)})


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _texts(values: Json) -> dict[str, str]:
    return as_texts(stated(values))


def conditions_in(record: Aggregate, result: Result | None, agentic: bool | None) -> Conditions:
    config, data = (result.generation_config, result.source_data) if result else ({}, {})
    arguments = config.get("generation_args") or {}
    agent = arguments.get("agentic_eval_config") or {}
    details = (agent.get("additional_details") or {}) | (config.get("additional_details") or {})
    said = {
        field: next((_known(details[name]) for name in names if name in details), None)
        for field, names in _ALIASES.items()
    }
    named = (*_DECODING, "max_tokens", "reasoning_effort", "reasoning_tokens", "seed")
    settings = {name: arguments.get(name, details.get(name)) for name in named}
    limits = {name: (arguments.get("eval_limits") or {}).get(key) for name, key in _LIMITS.items()}
    judges = result.metric_config.llm_scoring.get("judges") if result else None
    feedback = {told: ours for ours, told in _FEEDBACK.items()}.get(details.get("feedback", ""))
    tools = agent.get("available_tools")
    source = record.source_metadata
    return Conditions(
        library=_known(record.eval_library.name),
        library_version=_known(record.eval_library.version),
        harness=said["harness"] or _known((arguments.get("eval_plan") or {}).get("name")),
        harness_version=said["harness_version"],
        model=record.model_info.id,
        settings={name: value for name, value in settings.items() if _known(value)},
        limits=stated(limits),
        sandbox=_known((arguments.get("sandbox") or {}).get("type")),
        tools=[tool["name"] for tool in tools if tool.get("name")] if tools else None,
        context=said["context"],
        repeats=_count(said["repeats"]),
        submissions=arguments.get("max_attempts"),
        feedback=feedback,
        split=said["split"] or _known(data.get("hf_split")),
        tasks=_count(said["tasks"]) or data.get("samples_number"),
        metric=result.metric if result else None,
        judge=", ".join(judge["model_info"]["id"] for judge in judges) if judges else None,
        user=said["user"],
        agentic=True if tools else agentic,
        reasons=arguments.get("reasoning"),
        organization=_known(source.source_organization_name),
        relationship=source.evaluator_relationship,
        source_type=source.source_type,
        dataset=data.get("hf_repo") or next(iter(data.get("url") or []), data.get("dataset_name")),
    )


def _known(value: object) -> str | None:
    return None if str(value).casefold() in ("", "unknown", "none", "null") else str(value)


def _count(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None
