"""Proposes checks from all the cases of one kind of work together."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from worktrial.plugins import InputError, digest_of
from worktrial.plugins.files import (
    BadFile,
    CannotRead,
    Table,
    as_list,
    content_of,
    fold,
    parse_date,
)
from worktrial.plugins.tasks import (
    Proposal,
    Searchable,
    facts_in,
    for_columns,
    for_facts,
    key_of,
    lacking,
    proposals_for,
    repeated_words,
    rows_in,
    tells_apart,
)

Check = dict[str, Any]

_OF_ONE_CASE = ("contains", "excludes", "floor", "sheet")
_NUMBER = re.compile(r"(?<![\w.,/:-])\d[\d.,]*\d(?![\w/:-])")
_DAY_OR_YEAR = re.compile(r"[0-2]\d|3[01]|(19|20)\d\d")
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]{2,}\b")  # A capital that no sentence's start explains.
_MAX_EXACT_WORDS = 20  # Nobody writes a longer text in the very words of another.
_MAX_NAMES = 2000
_BY_CHANCE = 8  # Fewer numbers than this may all end in 0.


def proposed(
    reference: Path, names: Iterable[str], given: Callable[[], Sequence[Searchable]]
) -> list[Proposal]:
    """For one case, in an order that is the same for all of its kind."""

    def is_form(table: Table) -> bool:
        """Its first label has nothing beside it in a template, so what is there now is a value."""
        label, *others = filter(None, table.header)
        if len(others) != 1 or not any(c[:1].isdigit() for _, row in table.rows() for c in row):
            return False
        lines = (line for one in given() for sheet in one.sheets for line in sheet.splitlines())
        blank = {line.strip(',"') for line in lines}
        return {label, *(next(filter(None, row)) for _, row in table.rows() if any(row))} <= blank

    proposals = []
    for name in names:
        try:
            if not (found := proposals_for(reference / name, name, is_form)):
                raise BadFile("has no table and no figures to check")
            if _is_prose(found[0], reference / name):
                text = content_of(reference / name, name).text
                found = [for_facts(name, text, _facts(text, at_hand := given()), [])]
                _refuse_draft(text, found[0].check.get("contains", []), at_hand)
            elif found[0].check["type"] == "text" and name.lower().endswith(".txt"):
                found[0].check["ignore_case"] = True
        except (BadFile, CannotRead) as error:
            raise InputError(f"Its deliverable {name} {error}.") from None
        proposals += found
    return sorted(proposals, key=_shape)


def _is_prose(proposal: Proposal, path: Path) -> bool:
    if proposal.check["type"] == "text" and path.suffix.lower() == ".txt":
        text = content_of(path, path.name).text.strip()
        is_sentence = text.count(" ") > 3 and "\n" not in text and bool(facts_in(text, _NUMBER))
        return is_sentence or len(text.split()) > _MAX_EXACT_WORDS
    return proposal.check["type"] in ("document", "judge")


def _refuse_draft(text: str, facts: list[str], given: Sequence[Searchable]) -> None:
    """A template has most of a document's words too, but not its facts."""
    lines = Searchable.of("", text.encode()).lines
    for one in given if any(re.search(r"\d", fact) for fact in facts) else ():
        copied = [line for line in lines if line.count(" ") > 4 and line in one.whole]
        new = " ".join(line for line in lines if line not in copied)
        stated = (Searchable.of("", fact.encode()).whole in " ".join(copied) for fact in facts)
        if all(stated) and len("".join(copied)) > len(new):
            raise BadFile(f"leaks: a draft of it is in {one.where or 'the instruction'}")


def _facts(text: str, given: Sequence[Searchable]) -> list[str]:
    """What an agent can know and is not told: the first of `given` is the instruction."""
    at_hand = "\n".join(line for one in given[1:] for line in (one.text, one.whole))

    def is_given(fact: str) -> bool:
        return not lacking(at_hand, [fact], True)

    # An id that is nowhere in the input, such as the letter's own number, cannot be worked out.
    facts = [fact for fact in facts_in(text) if fact[0].isdigit() or is_given(fact)]
    if all(map(is_given, facts)):
        numbers = (n for n in facts_in(text, _NUMBER) if not _DAY_OR_YEAR.fullmatch(n))
        facts += [
            number for number in numbers if not (is_given(number) or parse_date(number, "day"))
        ]
    if not facts:
        tables = (rows_in(sheet) for one in given[1:] for sheet in one.sheets or [one.text])
        cells = dict.fromkeys(cell for rows in tables for row in rows[:_MAX_NAMES] for cell in row)
        names = [cell for cell in cells if len(cell) > 2 and not cell.islower() and cell in text]
        facts = [name for name in names if not lacking(text, [name], True)]
    if not facts:
        facts = [name for name in facts_in(text, _NAME) if re.search(rf"\b{name}\b", at_hand)]
    facts = [fact for fact in facts if lacking(given[0].text, [fact], True)]
    return sorted(facts, key=is_given)  # Those that take work come first, as only a few are kept.


def _shape(proposal: Proposal) -> list[str]:
    check = proposal.check
    shape = [check["type"], Path(check["output"]).suffix.lower()]
    if proposal.columns:
        return [*shape, *sorted(map(fold, proposal.columns.cells))]
    if check["type"] in ("json", "sqlite"):
        return [*shape, proposal.demand.partition(". Give")[0]]
    return [*shape, *(cell.rpartition("!")[2] for cell in check.get("cells", ()))]


def kind_of(proposals: Sequence[Proposal]) -> str:
    """Cases are of one kind if their deliverables have one shape, whatever their names."""
    return digest_of(list(map(_shape, proposals)))[:16]


def names_of(proposals: Sequence[Proposal]) -> list[str]:
    types = [proposal.check["type"] for proposal in proposals]
    return [f"{t} {types[:n].count(t) + 1}" if t in types[:n] else t for n, t in enumerate(types)]


@dataclass(frozen=True)
class Together:
    """One check, as it was proposed for each case of a kind."""

    proposals: Sequence[Proposal]

    def shared(self, name: str) -> Proposal:
        first, checks = self.proposals[0], [proposal.check for proposal in self.proposals]
        check = {"name": name} | {
            key: value
            for key, value in first.check.items()
            if key not in (*_OF_ONE_CASE, "key", "columns", "tolerance")
            and 2 * sum(one.get(key) == value for one in checks) > len(checks)
        }
        if first.columns:
            check |= self._for_tables(list(first.columns.cells))
        elif self.tolerance:
            check["tolerance"] = self.tolerance
        if "max_words" in first.check:
            check["max_words"] = max(one["max_words"] for one in checks)
        advice = "Each task.yaml has its own facts, in `contains`." * ("contains" in first.check)
        return Proposal(check, "", advice or first.advice)

    def _for_tables(self, names: list[str]) -> Check:
        margins = [_folded(one.check.get("tolerance", {})) for one in self.proposals]
        found = {name: [m[fold(name)] for m in margins if fold(name) in m] for name in names}
        tolerance = {name: _usual(each) for name, each in found.items() if each}
        tables = [_folded(one.columns.cells) for one in self.proposals if one.columns]
        key = key_of([{n: t[fold(n)] for n in names if n not in tolerance} for t in tables])
        check: Check = {"key": key if key[1:] else key[0]} if key else {"columns": names}
        return check | ({"tolerance": tolerance} if tolerance else {})

    @cached_property
    def tolerance(self) -> float:
        """Of a check that is not a table's."""
        return _usual(
            [one.check["tolerance"] for one in self.proposals if "tolerance" in one.check]
        )

    @cached_property
    def boilerplate(self) -> set[str]:
        """Facts that every document states, such as a letterhead's, tell no answer from another."""
        facts = [set(proposal.check.get("contains", ())) for proposal in self.proposals]
        return set.intersection(*facts) if facts[2:] else set()

    @cached_property
    def words(self) -> dict[str, list[str]]:
        """The few words that a column has, of which one short case may show only some."""
        pooled: dict[str, list[str]] = {}
        for table in filter(None, (proposal.columns for proposal in self.proposals)):
            for name, cells in table.cells.items():
                pooled.setdefault(fold(name), []).extend(cells)
        return {name: repeated_words(cells) for name, cells in pooled.items()}


def _folded(by_name: dict[str, Any]) -> dict[str, Any]:
    return {fold(name): value for name, value in by_name.items()}


def _usual(tolerances: Sequence[float]) -> float:
    """One case may have left a number unrounded, and another may end in 0 by chance."""
    counts = Counter(tolerances)
    return max(counts, key=lambda one: (counts[one], -abs(math.log10(one) + 2), one), default=0)


def fitted(own: Proposal, shared: Check, kind: Together, given: str, doubts: list[str]) -> Proposal:
    """The case's check, with all that fits of the `shared` one, which the user may have edited."""
    if own.columns:
        return _fitted_table(own, shared, kind.words, given, doubts)
    check, demand = own.check | shared, own.demand
    check |= {k: own.check[k] for k in ("output", "cells") if k in own.check}
    if (margin := own.check.get("tolerance")) and not 1 <= kind.tolerance / margin < 99:
        check["tolerance"] = margin  # The usual one would fail an exact answer, or pass a 0.
        doubts.append(f"The shared tolerance does not suit {check['output']}, so it has its own.")
    if facts := own.check.get("contains"):
        if not re.search(r"\d", "".join(facts)):
            doubts.append(f"{check['output']} is checked only for some names. Add a judge.")
        check["contains"] = [fact for fact in facts if fact not in kind.boilerplate] or facts
    if len({re.sub(r".*!|\d", "", cell) for cell in check.get("cells", ())}) > 1:
        doubts.append(f"No table was found in {check['output']}, so it is checked cell by cell.")
    if (most := own.check.get("max_words")) and (limit := shared.get("max_words")):
        # Its own limit is twice its length.
        check["max_words"] = limit if limit >= 0.6 * most else most
        demand = demand.replace(f" {most} words", f" {check['max_words']} words")
    return replace(own, check=check, demand=demand)


def _fitted_table(
    own: Proposal, shared: Check, words: dict[str, list[str]], given: str, doubts: list[str]
) -> Proposal:
    assert own.columns is not None
    cells, names = own.columns.cells, {fold(name): name for name in own.columns.cells}
    base: Check = {key: own.check[key] for key in ("output", "sheet") if key in own.check}
    check = shared | base
    key = [names.get(fold(str(name)), "") for name in as_list(shared.get("key", []))]
    if not (all(key) and tells_apart(key, cells)):
        key = check["key"] = as_list(own.check.get("key", []))
        check |= {} if key else {"columns": list(cells)}
        doubts.append("The shared key does not tell its rows apart, so it has its own.")
    places = dict(own.columns.places)
    if isinstance(margins := shared.get("tolerance", {}), dict):
        by_name = _folded(margins)
        for name in cells:
            margin = float(by_name.get(fold(name), 0))
            usual = math.ceil(-math.log10(margin) - 1e-9) if margin > 0 else 0
            if name in places and (fold(name) not in by_name or _hides(margin, cells[name])):
                others = check.get("tolerance", {}).items()
                check["tolerance"] = {n: m for n, m in others if fold(n) != fold(name)}
                check["tolerance"][name] = own.check["tolerance"][name]
                doubts.append(f"No shared tolerance suits `{name}`, so it has its own.")
            elif usual > 0:
                if places.get(name, 0) < usual and len(cells[name]) >= _BY_CHANCE:
                    fewer = f"`{name}` has fewer than the usual {usual} decimal places."
                    doubts.append(f"{fewer} If it was rounded, give it a tolerance of its own.")
                places[name] = usual
    stated = for_columns(replace(own.columns, places=places), base, key)
    # Naming only this case's words would tell which of them its answer has.
    labels = {
        name: words.get(fold(name)) or stated.labels.get(name, [])
        for name, column in cells.items()
        if name not in key or name in stated.labels
        if lacking(given, sorted({*filter(None, column)})[:10], True)
    }
    return replace(stated, check=check, labels={n: w for n, w in labels.items() if w})


def in_order(proposal: Proposal) -> Proposal:
    demand = proposal.demand.replace(", in any order", "")
    return replace(proposal, check=proposal.check | {"ordered": True}, demand=demand)


def _hides(margin: float, cells: Sequence[str]) -> bool:
    """Whether most of these numbers are so small that 0 would pass for them."""
    small = [cell for cell in cells if re.fullmatch(r"-?0?[.,]\d+|-?[\d.]+e-\d+", cell)]
    return 2 * sum(0 < abs(float(c.replace(",", "."))) <= margin for c in small) >= len(cells)
