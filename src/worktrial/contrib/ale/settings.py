"""How an experiment has ALE's tasks run."""

from typing import ClassVar

from worktrial.tasks.format import FormatSettings


class AleSettings(FormatSettings):
    """An experiment's `ale` key: how ALE's tasks are run."""

    key: ClassVar[str] = "ale"

    prompt_suffix: str = ""
    true_exit_codes: bool = False
    desktop: bool = False
    own_judge_models: bool = False
