from support.warm_start import PRELOADED

PRELOADED += [
    "pydantic_ai.models.anthropic",
    "pydantic_ai.models.openai",
    "worktrial.contrib.builtin_agent.harness",
]
