"""A rubric: what a judge or a person is asked of a piece of work, and what the answers earn."""

from collections.abc import Sequence
from math import fsum
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from worktrial.core.agent import ShellText
from worktrial.core.records import CriterionResult
from worktrial.core.settings import Settings, as_list


class Criterion(Settings):
    text: Annotated[ShellText, Field(min_length=1)]
    weight: float = Field(1.0, ge=-1000, le=1000)  # Below 0, it names a fault, and costs if met.
    gate: bool = False

    def result(self, **found: object) -> CriterionResult:
        return CriterionResult.model_validate(self.model_dump() | found)


def _can_earn(rubric: list[Criterion]) -> list[Criterion]:
    if not any(each.weight or each.gate for each in rubric):
        raise ValueError("every weight is 0. Give some criterion a weight, or make it a gate.")
    return rubric


Rubric = Annotated[
    list[Annotated[Criterion, BeforeValidator(lambda c: c if type(c) is dict else {"text": c})]],
    BeforeValidator(as_list),
    Field(min_length=1, max_length=100),
    AfterValidator(_can_earn),
]


def rubric_score(criteria: Sequence[CriterionResult]) -> float:
    """The share of the weight that is earned, less faults. A gate that goes badly makes it 0."""
    if any(each.gate and each.met == (each.weight < 0) for each in criteria):
        return 0.0
    earned = fsum(each.weight for each in criteria if each.met)
    if most := fsum(each.weight for each in criteria if each.weight > 0):
        return max(earned / most, 0.0)
    # With nothing to earn, work starts with full marks.
    return 1 - earned / (fsum(each.weight for each in criteria) or 1)
