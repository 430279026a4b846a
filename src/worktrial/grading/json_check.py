"""The `json` check: the share of the reference's values that are right, and a schema."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NoReturn

from pydantic import Field

from worktrial.core.check import Convention, FileCheckSettings, InsidePath, Margin, Words, file_in
from worktrial.core.errors import SettingError
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import composed, shorten
from worktrial.files.delimited import fold
from worktrial.files.errors import BadFile
from worktrial.files.numbers import parse_number
from worktrial.grading import conventions
from worktrial.grading.matching import Tolerance
from worktrial.grading.outputs import (
    BadOutput,
    form_of,
    read_output,
    read_reference,
    reading_reference,
    room_beside,
    tally,
)
from worktrial.grading.worker import capped_verdict

_FIELD_NAME = re.compile(r"[a-z]\w*")
_ABSENT: Any = ...
_MOST_PAIRINGS = 40_000  # Of the items of unordered lists that are not plainly equal.


class JsonSettings(FileCheckSettings):
    fields: Words = Field(default_factory=list)
    schema_file: InsidePath | None = Field(None, alias="schema")
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0
    unordered: bool = False
    strict: bool = False


@dataclass
class _Count:
    right: int = 0
    extra: int = 0
    mistakes: list[str] = field(default_factory=list)


class JsonCheck:
    settings_model = JsonSettings

    def __init__(self, settings: JsonSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
        self._schema = _read_schema(settings.schema_file, hidden) if settings.schema_file else None
        self._expected: dict[str, Any] = {}  # By the field's path.
        saved = b""
        compares = settings.reference or settings.fields or hidden.reference.find(settings.output)
        if compares or self._schema is None:
            path = settings.reference_in(hidden)
            with reading_reference(path):
                whole, saved = parse(read_reference(path)), path.read_bytes()
                self._expected = {name: self._at(whole, name) for name in settings.fields or [""]}
        if absent := [name for name, value in self._expected.items() if value is _ABSENT]:
            raise SettingError("fields", f"the reference has no '{absent[0]}'. Write a.b or a.0.b.")
        self._most_bytes = room_beside(len(saved))
        self._form = form_of(saved) if settings.strict else None

    def conventions(self) -> list[Convention]:
        leaves = [leaf for name, value in self._expected.items() for leaf in _leaves(value, name)]
        # Deeper keys are often data, such as ids, which the agent is to find.
        names = (name.partition(".")[0] for name, _ in leaves)
        found = conventions.named("field", (name for name in names if name and not name.isdigit()))
        numbers = (value for _, value in leaves if isinstance(value, Decimal))
        if not self._tolerance.relative:
            where = f"the numbers in output/{self._settings.output}"
            found += conventions.rounding(where, numbers, self._tolerance.absolute)
        return found

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading.submission)

    def _compare(self, submission: Submission) -> Verdict:
        name = self._settings.output
        text = read_output(submission, name, self._most_bytes, self._form)
        whole = parse(text)
        if self._schema is not None and (breach := _breach(self._schema, text)):
            raise BadOutput(f"output/{name} breaks the schema {breach}")
        if not self._expected:
            return Verdict(1.0, "fits the schema")
        count = _Count()
        for path, wanted in self._expected.items():
            self._match(self._at(whole, path), wanted, path, count)
        total = sum(1 for value in self._expected.values() for _ in _leaves(value, ""))
        return tally(count.right, total, "value", count.mistakes, count.extra)

    def _at(self, value: Any, path: str) -> Any:
        for step in path.split(".") if path else ():
            value = self._child(value, step)
        return value

    def _child(self, value: Any, step: str) -> Any:
        if isinstance(value, list):
            return value[int(step)] if step.isdecimal() and int(step) < len(value) else _ABSENT
        if not isinstance(value, dict):
            return _ABSENT
        if step in value or self._settings.strict:
            return value.get(step, _ABSENT)
        alike = [key for key in value if fold(key) == fold(step)] if len(value) < 1000 else []
        return value[alike[0]] if len(alike) == 1 else _ABSENT

    def _match(self, found: Any, wanted: Any, path: str, count: _Count) -> None:
        where = path or "the whole"
        if isinstance(wanted, dict) and wanted and isinstance(found, dict):
            for key, item in wanted.items():
                self._match(self._child(found, key), item, f"{path}.{key}".lstrip("."), count)
            known = set(map(fold, wanted))
            # Beside fields at the top, a note is harmless. Among ids, or deeper, it is a claim.
            if path or self._settings.strict or not all(map(_FIELD_NAME.fullmatch, wanted)):
                extra = [key for key in found if fold(key) not in known]
                count.extra += len(extra)
                count.mistakes += [f"{where} has an extra {shorten(k, 40)!r}" for k in extra[:3]]
        elif isinstance(wanted, list) and wanted and isinstance(found, list):
            items = self._paired(found, wanted) if self._settings.unordered else found
            for index, item in enumerate(wanted):
                given = items[index] if index < len(items) else _ABSENT
                self._match(given, item, f"{path}.{index}".lstrip("."), count)
            if (surplus := len(found) - len(wanted)) > 0:
                count.extra += surplus * sum(1 for _ in _leaves(wanted[0], ""))
                count.mistakes.append(f"{where} has {len(found):,} items, expected {len(wanted):,}")
        elif self._equal(found, wanted):
            count.right += 1
        else:
            count.mistakes.append(f"{where}: {_show(found)}, expected {_show(wanted)}")

    def _paired(self, found: list[Any], wanted: list[Any]) -> list[Any]:
        """For each wanted item, the found one that suits it best."""
        unused: dict[str, list[Any]] = {}
        for item in found:
            unused.setdefault(_canonical(item), []).append(item)
        paired = [(unused.get(_canonical(item)) or [_ABSENT]).pop() for item in wanted]
        rest = [item for _, items in sorted(unused.items()) for item in items]
        places = [index for index, item in enumerate(paired) if item is _ABSENT]
        places.sort(key=lambda index: _canonical(wanted[index]))
        if len(places) * len(rest) > _MOST_PAIRINGS or min(len(places), len(rest)) == 0:
            chosen = list(zip(places, rest, strict=False))
        else:
            from scipy.optimize import linear_sum_assignment  # Slow to import.

            gains = [[self._gain(item, wanted[place]) for item in rest] for place in places]
            rows, columns = linear_sum_assignment(gains, maximize=True)
            chosen = [
                (places[row], rest[column]) for row, column in zip(rows, columns, strict=True)
            ]
        for place, item in chosen:
            paired[place] = item
        return paired

    def _gain(self, found: Any, wanted: Any) -> int:
        self._match(found, wanted, "item", count := _Count())
        return count.right

    def _equal(self, found: Any, wanted: Any) -> bool:
        if isinstance(wanted, Decimal):
            if isinstance(found, str) and not self._settings.strict:
                found = parse_number(found.strip(), ".")
            return isinstance(found, Decimal) and self._tolerance.allows(found, wanted)
        if isinstance(wanted, str) and isinstance(found, str) and not self._settings.strict:
            return composed(found).strip() == composed(wanted).strip()
        return type(found) is type(wanted) and bool(found == wanted)


def parse(text: str) -> Any:
    """Every number is a Decimal."""
    try:
        return json.loads(
            text,
            parse_float=_number,
            parse_int=_number,
            parse_constant=_refuse_constant,
            object_pairs_hook=_without_repeats,
        )
    except json.JSONDecodeError as error:
        raise BadFile(f"is not JSON: {error.msg}, in line {error.lineno}") from None


def _number(text: str) -> Decimal:
    if len(text) > 400 or len(text.lower().partition("e")[2]) > 4:
        raise BadFile(f"has the number {shorten(text, 20)}, which is out of range")
    return Decimal(text)


def _refuse_constant(name: str) -> NoReturn:
    raise BadFile(f"has {name}, which JSON does not allow")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for key, value in pairs:
        if key in parsed:
            raise BadFile(f"has the key {shorten(key, 40)!r} twice in one object")
        parsed[key] = value
    return parsed


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=float, ensure_ascii=False)


def _show(value: Any) -> str:
    if isinstance(value, Decimal):
        return shorten(str(value), 60)
    return "missing" if value is _ABSENT else shorten(_canonical(value), 60)


def _whole(text: str) -> Decimal | int:
    """To JSON Schema, 3.0 is an integer."""
    return int(number) if (number := Decimal(text)) == number.to_integral_value() else number


def _read_schema(name: str, hidden: Hidden) -> Any:
    from jsonschema import SchemaError, validators

    path = file_in(hidden.grader, name.removeprefix("grader/"), "schema")
    with reading_reference(path):
        parse(text := read_reference(path))
        try:
            validators.validator_for(schema := json.loads(text, parse_float=Decimal)).check_schema(
                schema
            )
        except (SchemaError, TypeError) as error:
            raise BadFile(f"is no JSON Schema: {getattr(error, 'message', error)}") from None
    return schema


def _breach(schema: Any, text: str) -> str | None:
    from jsonschema import exceptions, validators
    from referencing import Registry

    # With an empty registry, no $ref is fetched.
    validator = validators.validator_for(schema)(schema, registry=Registry())
    try:
        # Decimals, of which 19.99 is a multiple of 0.01.
        error = exceptions.best_match(validator.iter_errors(json.loads(text, parse_float=_whole)))
    except ArithmeticError:
        return "with a number that is out of range"
    return error and f"at {shorten(error.json_path, 80)}: {shorten(error.message, 200)}"
