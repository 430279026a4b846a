"""A rubric: what a judge or a person is asked of a piece of work, and what the answers earn."""

from collections.abc import Callable, Sequence
from math import fsum
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_serializer

from worktrial.core.agent import ShellText
from worktrial.core.check import FileCheckSettings, InsidePath, Offered
from worktrial.core.errors import SettingError
from worktrial.core.records import CriterionResult
from worktrial.core.settings import Settings, as_list


def _has_words(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Say what the work should do, or delete it.")
    return text


class Criterion(Settings):
    text: Annotated[ShellText, AfterValidator(_has_words)]
    weight: float = Field(1.0, ge=-1000, le=1000)  # Below 0, it is a penalty, and costs if met.
    gate: bool = False

    def result(self, **found: object) -> CriterionResult:
        return CriterionResult.model_validate(dict(self) | found)

    @model_serializer(mode="wrap")
    def _as_written(self, dump: Callable[["Criterion"], Any]) -> Any:
        """A plain criterion is its text, so a task's digest does not depend on how it is put."""
        return self.text if (self.weight, self.gate) == (1, False) else dump(self)


def _as_keys(given: object) -> object:
    """With a word for each way in which YAML splits a sentence."""
    if type(given) in (int, float):
        raise ValueError(
            f"{given} is a number, and no criterion. If a comma cut it from the one before, put "
            "that in quotes. For a weight, write {text: ..., weight: 2}."
        )
    if not isinstance(given, dict):
        return given if isinstance(given, Criterion) else {"text": given}
    if len(given) == 1 and not given.keys() & Criterion.model_fields.keys():
        raise ValueError(
            "a colon splits this criterion. Put it in quotes or, for a weight, write "
            "{text: ..., weight: 2}."
        )
    if any(value is None and key not in Criterion.model_fields for key, value in given.items()):
        raise ValueError("a comma splits this criterion's text. Put the text in quotes.")
    return given


def _is_sound(rubric: list[Criterion]) -> list[Criterion]:
    first = {each.text: each for each in reversed(rubric)}
    if twice := next((each.text for each in rubric if each != first[each.text]), None):
        raise ValueError(f"'{twice}' is there twice, with another weight or gate. Keep one.")
    if not any(each.weight or each.gate for each in rubric):
        raise ValueError("every weight is 0. Give some criterion a weight, or make it a gate.")
    return rubric


Rubric = Annotated[
    list[Annotated[Criterion, BeforeValidator(_as_keys)]],
    BeforeValidator(as_list),
    Field(min_length=1, max_length=100),
    AfterValidator(_is_sound),
]


def rubric_score(criteria: Sequence[CriterionResult]) -> float:
    """The share of the weight that is earned, less penalties. A gate that goes badly makes it 0."""
    if any(each.fails_gate for each in criteria):
        return 0.0
    earned = fsum(each.weight for each in criteria if each.met)
    if most := fsum(each.weight for each in criteria if each.weight > 0):
        return max(earned / most, 0.0)
    # With nothing to earn, work starts with full marks.
    return 1 - earned / (fsum(each.weight for each in criteria) or 1)


class RubricCheckSettings(FileCheckSettings):
    output: InsidePath = ""  # With none, it is the conversation that is graded.
    rubric: Rubric
    equals: ShellText | None = None  # A right answer, in place of a reference file.

    def outputs(self) -> tuple[str, ...]:
        return (self.output,) if self.output else ()

    def check_fit(self, offered: Offered) -> None:
        if not (self.output or offered.converses):
            raise SettingError("", "'output' is missing. Add it: the task has no conversation.")
