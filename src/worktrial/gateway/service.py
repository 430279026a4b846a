"""One model at one address with one key, as all of a run's trials have found it."""

from dataclasses import dataclass, field

from worktrial.core.records import Usage
from worktrial.gateway.admission import Admitted
from worktrial.gateway.backoff import Backoff
from worktrial.gateway.truncation import PromptWatch

_SLACK = 16  # Tokens. A server may count those that frame an answer.


@dataclass
class Service:
    backoff: Backoff = field(default_factory=Backoff)
    prompts: PromptWatch = field(default_factory=PromptWatch)
    working_apis: set[str] = field(default_factory=set)
    _overran: bool = False

    @property
    def cap_holds(self) -> bool:
        """Whether its answers have kept to their output caps. xAI's reasoning does not."""
        return bool(self.working_apis) and not self._overran

    def note_answer(self, request: Admitted, usage: Usage) -> None:
        self.working_apis.add(request.wire.name)
        self._overran |= 0 < request.wire.output_cap(request.asked) < usage.output - _SLACK
