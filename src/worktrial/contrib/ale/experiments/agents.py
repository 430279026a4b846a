"""Turns one of ALE's agent files into one of our agents."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from worktrial.contrib.ale.experiments.files import VARIABLE, Section
from worktrial.plugins.text import suggest

_KEYS = ("harness", "class", "model", "id", "executor", "config")


@dataclass
class Agent:
    keys: dict[str, Any] = field(default_factory=dict)  # As our experiments have them.
    budget_usd: float | None = None  # For each trial.
    warnings: list[str] = field(default_factory=list)


def id_of(file: Section) -> str:
    """What ALE's own --agent filter knows it by."""
    return str(file.take("id", str) or file.take("harness", str) or file.take("class", str))


def read_agent(file: Section) -> Agent:
    for key in file.data.keys() - _KEYS:
        raise file.refusal(key, f"unknown key. {suggest(key, _KEYS)}")
    key = "class" if "class" in file.data else "harness"
    if (harness := file.need(key, str)) not in _HARNESSES:
        raise file.refusal(
            key,
            f"worktrial has no {harness}. It can run {', '.join(_HARNESSES)}. Leave it out with "
            "--only-agent, or give another, such as --agent noop.",
        )
    translate, default_model = _HARNESSES[harness]
    config, agent = file.within("config"), Agent()
    model = config.take("model", str, default_model)
    translate(config, file.take("model", str, model), agent)
    keys = agent.keys
    keys["settings"] = {name: value for name, value in keys["settings"].items() if value}
    keys["api_key_env"] = _key_variable(config)
    keys["name"] = file.take("id", str) or f"{keys['harness']}:{keys['model']}"
    agent.keys = {name: value for name, value in keys.items() if value}
    agent.warnings += config.not_honoured(
        config.left(), f"as {keys['harness']} has no such setting"
    )
    if file.take("executor", str) not in (None, "local" if harness == "ale_claw" else "sandbox"):
        agent.warnings += file.not_honoured(["executor"], "as each harness runs in its usual place")
    return agent


def _key_variable(config: Section) -> str | None:
    config.pass_over("api_key")
    if not (written := config.data.get("api_key")):
        return None
    if named := VARIABLE.fullmatch(str(written)):
        return named[1]
    raise config.refusal("api_key", "write ${env:NAME}, and put the key in the secret file.")


def _served(config: Section, model: str, maker: str) -> dict[str, Any]:
    """ALE's CLIs go by OpenRouter unless told otherwise."""
    provider = config.take("provider", Literal["openrouter", "direct"], "openrouter")
    base_url = config.take("base_url", str)
    if provider == "direct":
        return {"model": f"{maker}/{model.removeprefix(f'{maker}/')}", "base_url": base_url}
    if base_url:
        base_url = base_url.rstrip("/").removesuffix("/v1") + "/v1"
    elif "/" not in model:
        model = f"{maker}/{model}"
    return {"model": f"openrouter/{model}", "base_url": base_url}


def _turns(config: Section, key: str, default: int = -1) -> int | None:
    turns: int = config.take(key, int, -1 if key in config.data else default)
    return turns if turns > 0 else None


def _pass_over_if(config: Section, **ours: object) -> None:
    """Settings that ask for what our harness does in any case."""
    config.pass_over(*(key for key, value in ours.items() if config.data.get(key) == value))


def _claude_code(config: Section, model: str, agent: Agent) -> None:
    _pass_over_if(config, dangerously_skip_permissions=True, otel_enabled=False)
    thinking = config.take("max_thinking_tokens", int)
    thinking = thinking if "max_thinking_tokens" in config.data else 31999
    env = {"MAX_THINKING_TOKENS": thinking} if thinking else {"CLAUDE_CODE_DISABLE_THINKING": 1}
    if max_output := config.take("max_output_tokens", int):
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = max_output
    package = config.take("cli_version", str)
    if package and not re.fullmatch(r"(@anthropic-ai/claude-code@)?\d+\.\d+\.\d+", package):
        raise config.refusal("cli_version", "should name an exact version of Anthropic's package.")
    agent.budget_usd = config.take("max_budget_usd", float)
    agent.keys = {
        "harness": "claude-code",
        **_served(config, model, "anthropic"),
        "version": package and package.rpartition("@")[2],
        "env": {name: str(value) for name, value in env.items()},
        "settings": {
            "max_turns": _turns(config, "max_turns"),
            "effort": config.take("effort_level", str),
            "disallowed_tools": config.take("disabled_tools", list[str]),
        },
    }


def _codex(config: Section, model: str, agent: Agent) -> None:
    _pass_over_if(config, yolo=True, sandbox_mode="danger-full-access")
    agent.keys = {
        "harness": "codex",
        **_served(config, model, "openai"),
        "settings": {"effort": config.take("reasoning_effort", str, "high")},
    }
    agent.warnings.append(config.say("", "ALE runs a fork of Codex. This runs OpenAI's own."))


def _gemini_cli(config: Section, model: str, agent: Agent) -> None:
    _pass_over_if(config, approval_mode="yolo")
    if config.take("provider", str) != "google":
        raise config.refusal(
            "provider",
            "only ALE's fork of Gemini CLI can use OpenRouter. Write `provider: google`, and set "
            "GEMINI_API_KEY.",
        )
    agent.keys = {
        "harness": "gemini-cli",
        "model": f"google/{model.removeprefix('google/')}",
        "settings": {"max_turns": _turns(config, "max_session_turns")},
    }
    agent.warnings.append(config.say("", "ALE runs a fork of Gemini CLI. This runs Google's own."))


def _ale_claw(config: Section, model: str, agent: Agent) -> None:
    _pass_over_if(config, disable_main_computer=False, disabled_tools=["web_search"])
    _pass_over_if(config, substrate_transport="mcp", gui_transport="mcp")
    effort = config.take("thinking_level", str, "off")
    agent.keys = {
        "harness": "builtin",
        "model": re.sub(r"^gemini/", "google/", model),  # LiteLLM's name for it.
        "base_url": config.take("base_url", str),
        "settings": {
            "max_steps": _turns(config, "max_turns", 100),
            "effort": None if effort == "off" else effort,
        },
    }
    message = "ale_claw is ALE's own agent. worktrial's, builtin, runs in its place."
    agent.warnings.append(config.say("", message))


_HARNESSES: dict[str, tuple[Callable[[Section, str, Agent], None], str]] = {
    "claude_code": (_claude_code, "anthropic/claude-opus-4.6"),
    "codex": (_codex, "openai/gpt-5.4"),
    "gemini_cli": (_gemini_cli, "gemini-3.1-pro-preview"),
    "ale_claw": (_ale_claw, "openrouter/anthropic/claude-sonnet-4.6"),
}
