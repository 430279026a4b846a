"""A trial's criteria, each with what the judge and people made of it."""

from collections.abc import Sequence

from worktrial.core.records import CheckResult, CriterionResult
from worktrial.store.labels import Answers, criteria_of

IN_WORDS = {True: "yes", False: "no", None: "-"}


class ShownCriterion(CriterionResult):
    check: str  # Its name.
    people: dict[str, bool]  # Their verdicts, by name.

    @property
    def terms(self) -> list[str]:
        weight = [f"weight {self.weight:g}"] * (self.weight != 1)
        return ["penalty"] * (self.weight < 0) + weight + ["gate"] * self.gate

    @property
    def verdicts(self) -> dict[str, str]:
        """In words, by who gave them."""
        panel = ", ".join(f"{name} {IN_WORDS[met]}" for name, met in self.votes.items())
        judge = {"Judge": IN_WORDS[self.met] + f" ({panel})" * bool(panel)}
        people = ", ".join(f"{name} {IN_WORDS[met]}" for name, met in self.people.items())
        return (judge if self.met is not None else {}) | ({"People": people} if people else {})


def shown_criteria(checks: Sequence[CheckResult], answers: Answers) -> list[ShownCriterion]:
    return [
        ShownCriterion(
            **dict(each),
            check=check.name,
            people={name: own[key] for name, own in answers.items() if key in own},
        )
        for check in checks
        for each in (criteria_of(check) if answers else check.criteria)
        for key in [(check.output, each.text)]
    ]


def reason_apart(check: CheckResult) -> str:
    """Without the lines that its criteria tell better."""
    lines = check.reason.split("\n")
    told = ("met: ", "not met: ") if check.criteria else ()
    return "\n".join(line for line in lines if not line.startswith(told))
