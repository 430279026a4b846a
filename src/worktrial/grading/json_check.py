"""The `json` check: the share of the reference's values that are right, and a schema."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import Field

from worktrial.core.check import Convention, FileCheckSettings, InsidePath, Margin, Words, file_in
from worktrial.core.errors import SettingError
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten
from worktrial.files.delimited import fold
from worktrial.files.errors import BadFile, as_input_error
from worktrial.files.jsontext import leaves, parse, respelled, style_of, without_fence
from worktrial.files.values import EXACT, PLAIN, Tolerance, Value, read_value, with_unit
from worktrial.grading import conventions
from worktrial.grading.json_lists import Pairing, canonical
from worktrial.grading.json_marks import Document, Mistake, Steps, marks_of
from worktrial.grading.labels import is_label, unit_of_bare, words_of
from worktrial.grading.order import longest_rising
from worktrial.grading.outputs import (
    BadOutput,
    form_of,
    marked,
    output_limit,
    read_output,
    read_reference,
    tally,
)
from worktrial.grading.worker import capped_verdict

_FIELD_NAME = re.compile(r"[a-z]\w*")
_ABSENT: Any = ...
_REMARK = re.compile(
    r"(?i)_?(note|comment|remark|explanation|reasoning|assumption|method|source|unit|metadata)s?"
)
_MEASURES = {
    *("total", "subtotal", "count", "num", "sum", "mean", "average", "avg", "median", "min", "max"),
    *("std", "net", "gross", "rate", "ratio", "amount", "balance", "revenue", "profit", "cost"),
    *("price", "tax"),
}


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
    mistakes: list[Mistake] = field(default_factory=list)


class JsonCheck:
    settings_model = JsonSettings

    def __init__(self, settings: JsonSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
        self._schema = _read_schema(settings.schema_file, hidden) if settings.schema_file else None
        self._expected: dict[str, Any] = {}  # By the field's path.
        self._steps: dict[str, Steps] = {}  # To each field, as the reference spells them.
        saved, self._style, self._text = b"", PLAIN, ""
        compares = settings.reference or settings.fields or hidden.reference.find(settings.output)
        if compares or self._schema is None:
            path = settings.reference_in(hidden)
            with as_input_error(path):
                self._text, saved = without_fence(read_reference(path)), path.read_bytes()
                whole = parse(self._text)
                self._style = PLAIN if settings.strict else style_of(whole)
                whole = respelled(whole, self._style)
                for name in settings.fields or [""]:
                    self._expected[name], self._steps[name] = self._at(whole, name)
        if absent := [name for name, value in self._expected.items() if value is _ABSENT]:
            raise SettingError("fields", f"the reference has no '{absent[0]}'. Write a.b or a.0.b.")
        self._size = len(saved)
        numbers = [(where, leaf) for where, leaf in self._leaves() if isinstance(leaf, Decimal)]
        # A tolerance is meant for years and ids only where there is nothing else.
        self._has_amounts = any(not _is_label(where, number) for where, number in numbers)
        self._largest: dict[str, float] = {}  # By a field's name. It shows how 0.5 is meant.
        for where, number in numbers:
            size = self._largest.get(own := _name(where), 0)
            self._largest[own] = max(size, abs(float(number)))
        self._form = form_of(saved) if settings.strict else None

    def _leaves(self) -> Iterator[tuple[str, Any]]:
        return (leaf for name, value in self._expected.items() for leaf in _with_paths(value, name))

    def conventions(self) -> list[Convention]:
        # Deeper keys are often data, such as ids, which the agent is to find.
        names = (name.partition(".")[0] for name, _ in self._leaves())
        found = conventions.named("field", (name for name in names if name and not name.isdigit()))
        numbers = (value for _, value in self._leaves() if isinstance(value, Decimal))
        if not self._tolerance.relative:
            where = f"the numbers in output/{self._settings.output}"
            found += conventions.rounding(where, numbers, self._tolerance.absolute)
        return found

    async def judge(self, grading: Grading) -> Verdict:
        compare = partial(self._compare, grading.task.instruction if grading.task else "")
        return await capped_verdict(self._settings.output, compare, grading, self._size)

    def _compare(self, instruction: str, submission: Submission) -> Verdict:
        name = self._settings.output
        text = read_output(submission, name, output_limit(self._size), self._form)
        whole = parse(text := text if self._settings.strict else without_fence(text))
        if self._schema is not None and (breach := _breach_of(self._schema, text)):
            raise BadOutput(f"output/{name} breaks the schema {breach}")
        if not self._expected:
            return Verdict(1.0, "fits the schema")
        if not self._settings.strict:
            whole = respelled(whole, style_of(whole, self._style.order))
        if isinstance(fields := self._expected.get(""), dict) and isinstance(whole, dict):
            remarks = () if self._settings.strict else _remarks(whole, fields, instruction)
            whole = {key: value for key, value in whole.items() if key not in remarks}
        count = _Count()
        for path, wanted in self._expected.items():
            found, steps = self._at(whole, path)
            self._match(found, wanted, path, count, (steps, self._steps[path]))
        total = sum(1 for value in self._expected.values() for _ in leaves(value))
        said = [mistake.message for mistake in count.mistakes if mistake.is_named]
        verdict = tally(count.right, total, "value", said, count.extra)
        documents = Document(name, text), Document(self._settings.reference_name, self._text)
        return marked(verdict, marks_of(count.mistakes, *documents), len(count.mistakes))

    def _at(self, value: Any, path: str) -> tuple[Any, Steps]:
        """The value, and the document's own steps to it, or as far towards it as they lead."""
        steps: Steps = ()
        for step in path.split(".") if path else ():
            own: Any = None
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                own = int(step)
            elif isinstance(value, dict):
                own = self._spellings(value, [step]).get(step)
            if own is None:
                return _ABSENT, steps
            value, steps = value[own], (*steps, own)
        return value, steps

    def _spellings(self, found: dict[str, Any], keys: Collection[str]) -> dict[str, str]:
        """Its own keys. One that is among `keys` in another letter case, or form, is under that."""
        if self._settings.strict or all(key in found for key in keys):
            return {key: key for key in found}
        absent = {_meaning(key): key for key in keys if key not in found}
        return {k if k in keys else absent.pop(_meaning(k), k): k for k in found}

    def _match(
        self, found: Any, wanted: Any, path: str, count: _Count, steps: tuple[Steps, Steps]
    ) -> None:
        """`steps` lead to the two values, each in its own document."""
        where, (at, theirs) = path or "the whole", steps

        def match_within(own: Any, key: str | int) -> None:
            given, to = (_ABSENT, at) if own is None else (found[own], (*at, own))
            inner = f"{path}.{key}".lstrip(".")
            self._match(given, wanted[key], inner, count, (to, (*theirs, key)))

        def add_extra(own: Any, told: str, is_named: bool) -> None:
            got = _show(found[own])
            count.mistakes.append(Mistake("extra", told, (*at, own), got=got, is_named=is_named))

        if isinstance(wanted, dict) and wanted and isinstance(found, dict):
            spellings = self._spellings(found, wanted)
            for key in wanted:
                match_within(spellings.get(key), key)
            extra = [key for key in spellings if key not in wanted]
            count.extra += len(extra)
            for n, key in enumerate(extra):
                add_extra(key, f"{where} has an extra {shorten(key, 40)!r}", n < 3)
        elif isinstance(wanted, list) and wanted and isinstance(found, list):
            partners = self._partners(found, wanted, path)
            for index, partner in enumerate(partners):
                match_within(partner if partner >= 0 else None, index)
            if (surplus := len(found) - len(wanted)) > 0:
                count.extra += surplus * sum(1 for _ in leaves(wanted[0]))
                told = f"{where} has {len(found):,} items, expected {len(wanted):,}"
                for n, index in enumerate(sorted(set(range(len(found))) - set(partners))):
                    add_extra(index, told, n == 0)
        elif self._equal(found, wanted, path):
            count.right += 1
        elif found is _ABSENT:
            told = f"{where}: missing, expected {(right := _show(wanted))}"
            count.mistakes.append(Mistake("missing", told, at, theirs, expected=right))
        else:
            got, right = _show(found), _show(wanted)
            told = f"{where}: {got}, expected {right}"
            count.mistakes.append(Mistake("wrong", told, at, theirs, got, right))

    def _partners(self, found: list[Any], wanted: list[Any], path: str) -> list[int]:
        """For each wanted item, the position of the found one that it is compared with, or -1."""
        in_place = [index if index < len(found) else -1 for index in range(len(wanted))]
        if not self._settings.unordered and len(found) == len(wanted):
            return in_place

        def gain(given: Any, item: Any) -> int:
            self._match(given, item, f"{path}.0", count := _Count(), ((), ()))
            return count.right

        def tolerance_of(within: str, number: Decimal) -> Tolerance:
            return self._tolerance_of(path + within, number)

        paired = Pairing(found, wanted, gain, tolerance_of if any(self._tolerance) else None)
        partners = paired.partners()
        if self._settings.unordered:
            return partners
        # An item that is missing, or too many, does not make all that follow it wrong.
        taken = [partner for partner in partners if partner >= 0]
        in_order = {taken[position] for position in longest_rising(taken)}
        # Equal items can pair either way, so they are also counted from both ends.
        size, shift = min(len(found), len(wanted)), len(found) - len(wanted)
        start = next((i for i in range(size) if found[i] != wanted[i]), size)
        from_ends = [i if i < start else i + shift for i in range(len(wanted))]
        ways = (
            in_place,
            [partner if partner in in_order else -1 for partner in partners],
            [p if i < start or p >= start else -1 for i, p in enumerate(from_ends)],
        )
        return max(
            ways,
            key=lambda way: sum(
                gain(found[p], w) for p, w in zip(way, wanted, strict=True) if p >= 0
            ),
        )

    def _tolerance_of(self, path: str, wanted: Decimal) -> Tolerance:
        return EXACT if self._has_amounts and _is_label(path, wanted) else self._tolerance

    def _equal(self, found: Any, wanted: Any, path: str) -> bool:
        if type(found) is type(wanted) and found == wanted:
            return True
        if not isinstance(found, str | Decimal) or not isinstance(wanted, str | Decimal):
            return False
        if self._settings.strict and (isinstance(found, str) or isinstance(wanted, str)):
            return False
        given, right = _value(found), _value(wanted)
        if right.number is None or (isinstance(wanted, str) and not _is_amount(right, path)):
            # Such as the version "1.10". A number that was asked for as text stays text.
            return isinstance(found, str) and given.text == right.text
        if given.unit or right.unit:
            bare = (right if given.unit else given).number or 0
            largest = self._largest.get(name := _name(path), abs(float(bare)))
            unit = unit_of_bare(name, largest)
            given, right = with_unit(given, unit), with_unit(right, unit)
        return self._tolerance_of(path, right.number or Decimal(0)).accepts(given, right)


def _value(leaf: str | Decimal) -> Value:
    return read_value(leaf) if isinstance(leaf, str) else Value(str(leaf), leaf)


def _is_amount(value: Value, path: str) -> bool:
    """Of a number in quotes: as "$5" and "1,200.50" are, or any under a name such as total."""
    is_named = "." in value.text and _MEASURES.intersection(words_of(_name(path))[-1:])
    return bool(value.unit or is_named or re.search(r",\d{3}\.", value.text))


def _meaning(key: str) -> object:
    value = read_value(key)
    return fold(value.text) if value.number is None else value.number


def _name(path: str) -> str:
    return next((step for step in reversed(path.split(".")) if not step.isdecimal()), "")


def _is_label(path: str, number: Decimal) -> bool:
    is_whole = number == number.to_integral_value()
    return is_whole and is_label(_name(path), float(number), float(number), beside_fractions=False)


def _remarks(found: dict[str, Any], wanted: dict[str, Any], instruction: str) -> set[str]:
    """The extra keys at the top that claim nothing. A third name beside two does."""
    if not all(map(_FIELD_NAME.fullmatch, wanted)):
        return set()
    known = set(map(fold, wanted))
    extra = {key for key in found if fold(key) not in known}

    def is_named(key: str) -> bool:
        return bool(re.search(conventions.name_pattern(key), instruction, re.IGNORECASE))

    kinds = {_kind(value) for value in wanted.values()}
    if len(kinds) > 1:  # A record, and no list of names.
        return extra
    are_fields = all(map(is_named, wanted))
    return {
        key
        for key in extra
        if _REMARK.fullmatch(key)
        or _kind(found[key]) not in (*kinds, type(None))
        or (are_fields and not is_named(key))
        or _is_another_measure(key, wanted)
    }


def _is_another_measure(key: str, fields: Collection[str]) -> bool:
    """As mean is beside total and count. Not a second total, nor carol_total beside bob_total."""
    own, *others = (_MEASURES.intersection(words_of(name)) for name in (key, *fields))
    return bool(own) and all(others) and own not in others


def _kind(value: Any) -> type:
    return Decimal if isinstance(value, str) and _value(value).number is not None else type(value)


def _with_paths(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _with_paths(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def _show(value: Any) -> str:
    if isinstance(value, Decimal):
        return shorten(str(value), 60)
    return shorten(canonical(value), 60).replace("\xa0", r"\u00a0")  # Or it would look right.


def _whole(text: str) -> Decimal | int:
    """To JSON Schema, 3.0 is an integer."""
    return int(number) if (number := Decimal(text)) == number.to_integral_value() else number


def _read_schema(name: str, hidden: Hidden) -> Any:
    from jsonschema import SchemaError, validators

    path = file_in(hidden.grader, name.removeprefix("grader/"), "schema")
    with as_input_error(path):
        parse(text := read_reference(path))
        schema = json.loads(text, parse_float=Decimal)
        try:
            validators.validator_for(schema).check_schema(schema)
        except (SchemaError, TypeError) as error:
            raise BadFile(f"is no JSON Schema: {getattr(error, 'message', error)}") from None
    return schema


def _breach_of(schema: Any, text: str) -> str | None:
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
