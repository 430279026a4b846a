"""What an experiment says of its question files."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from worktrial.plugins import FormatSettings, InputError
from worktrial.plugins.cli import Flags
from worktrial.plugins.files import as_list
from worktrial.plugins.text import suggest

ANSWER_ROLES = ("answer", "answer_text", "index0", "index1")


class Columns(FormatSettings):
    """An experiment's `columns` key: what the columns of its question files are for."""

    key: ClassVar[str] = "columns"

    question: str | None = None  # A name, names joined by +, or a template with {{names}}.
    answer: str | None = None
    answer_text: str | None = None  # In place of `answer`: the right choice's text,
    index0: str | None = None  # or its index from 0,
    index1: str | None = None  # or from 1.
    choices: str | None = None
    id: str | None = None
    label: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    ignore: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if sum(map(bool, (self.answer, self.answer_text, self.index0, self.index1))) > 1:
            raise ValueError("give only one of answer, answer_text, index0 and index1.")
        return self

    def completed(self, base: Path, flags: Flags) -> Self:
        given = self.model_dump(exclude_defaults=True)
        for flag in flags.get("column", ()):
            role, _, name = flag.partition("=")
            if not name.strip():
                raise InputError(f"--column {flag}: should look like question=Body+Question.")
            if (role := role.strip().lower()) not in Columns.model_fields:
                mend = suggest(role, Columns.model_fields)
                raise InputError(f"--column: there is no role '{role}'. {mend}")
            if role in ("label", "ignore"):
                given[role] = [*given.get(role, ()), name]
            else:
                replaced = ANSWER_ROLES if role in ANSWER_ROLES else ()
                given = {k: v for k, v in given.items() if k not in replaced} | {role: name}
        return self.model_validate(given)
