"""The `human` check: people say which criteria of a rubric the work meets, with `label`."""

from worktrial.core.rubric import RubricCheckSettings
from worktrial.core.task import Grading, Hidden, Verdict
from worktrial.files.documents import MAX_BYTES
from worktrial.grading.outputs import output_file
from worktrial.grading.sealed import conversation_of


class HumanCheck:
    settings_model = RubricCheckSettings

    def __init__(self, settings: RubricCheckSettings, hidden: Hidden) -> None:
        self._settings = settings
        if settings.reference:
            settings.reference_in(hidden)

    async def judge(self, grading: Grading) -> Verdict:
        if name := self._settings.output:
            if not output_file(grading.submission, name, MAX_BYTES).stat().st_size:
                return Verdict(0.0, f"output/{name} is empty")
        elif not (any((talk := await conversation_of(grading)).said()) or talk.calls()):
            return Verdict(0.0, "the agent said nothing, and called no tool")
        criteria = [criterion.result() for criterion in self._settings.rubric]
        return Verdict(0.0, "no one has labelled it", criteria=criteria, pending=True)
