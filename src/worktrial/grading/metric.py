"""The `metric` check: predictions, measured against hidden labels, reach a threshold."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from statistics import fmean, median
from typing import Literal

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.check import Convention, FileCheckSettings, Words
from worktrial.core.errors import SettingError, suggest
from worktrial.core.records import PASS_MARK
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten
from worktrial.files.errors import CannotRead
from worktrial.files.values import Value, read_value
from worktrial.grading import conventions
from worktrial.grading.outputs import BadOutput
from worktrial.grading.rows import Rows, places_by_key
from worktrial.grading.tables import ReferenceTable, column_of
from worktrial.grading.worker import capped_verdict

Pairs = Sequence[tuple[Value, Value]]  # The prediction, and the truth.
_ERRORS = ("rmse", "mae")  # Lower is better.
_OF_NUMBERS = (*_ERRORS, "r2")
_LARGEST = 1e100


class MetricSettings(FileCheckSettings):
    key: Words = Field(min_length=1)
    column: str
    metric: Literal["accuracy", "f1", "macro_f1", "auc", "rmse", "mae", "r2"]
    threshold: float
    baseline: float | None = None  # By default, what the best constant guess gets.
    positive: ShellText = "1"

    @property
    def positive_label(self) -> str:
        return _label(read_value(self.positive))


class MetricCheck:
    settings_model = MetricSettings

    def __init__(self, settings: MetricSettings, hidden: Hidden) -> None:
        self._settings = settings
        path = settings.reference_in(hidden)
        self._reference = ReferenceTable(path, settings.key, [settings.column])
        expected = self._reference.expected
        self._column = column_of(expected.columns, settings.column, "column")
        self._truths = truths = self._values(expected.rows)
        self._check_truths(truths)
        self._baseline = settings.baseline if settings.baseline is not None else self._guess(truths)
        if self._sign * (settings.threshold - self._baseline) <= 0:
            source = "the baseline" if settings.baseline is not None else "a constant guess"
            message = f"is no better than {source}, {self._baseline:.4g}. Ask for more."
            raise SettingError("threshold", message)
        if self._sign * (self._measure([(t, t) for t in truths], True) - settings.threshold) < 0:
            raise SettingError("threshold", f"no {settings.metric} can reach it. Write 90% as 0.9.")

    @property
    def _sign(self) -> int:
        return -1 if self._settings.metric in _ERRORS else 1

    def _check_truths(self, truths: list[Value]) -> None:
        settings, labels = self._settings, set(map(_label, truths))
        if len(labels) < 2:
            raise SettingError("column", "needs at least two different values in the reference.")
        if settings.metric in _OF_NUMBERS and any(cell.number is None for cell in truths):
            raise SettingError("column", f"must hold only numbers, for {settings.metric}.")
        if settings.metric in ("f1", "auc") and settings.positive_label not in labels:
            mend = suggest(settings.positive, labels)
            raise SettingError("positive", f"no row has the label '{settings.positive}'. {mend}")

    def conventions(self) -> list[Convention]:
        return conventions.named("column", self._reference.expected.columns)

    async def judge(self, grading: Grading) -> Verdict:
        name, size = self._settings.output, self._reference.size
        return await capped_verdict(name, self._compare, grading, size)

    def _compare(self, submission: Submission) -> Verdict:
        settings, left = self._settings, dict(enumerate(self._truths))
        pairs, extra, labels = [], 0, set(map(_label, self._truths))
        rows, _ = self._reference.submitted(submission, settings.output)
        if rows.uncalculated:
            raise CannotRead(rows.uncalculated.why)
        places = places_by_key(self._reference.expected, rows).tolist()
        for line, place, guess in zip(rows.lines, places, self._values(rows), strict=True):
            if settings.metric in (*_OF_NUMBERS, "auc") and not abs(_number(guess)) < _LARGEST:
                found = shorten(guess.text, 30)
                raise BadOutput(f"output/{settings.output}, line {line}: {found!r} is no number")
            if (truth := left.pop(place, None)) is None:
                extra += 1
            elif settings.metric == "f1" and _label(guess) not in labels:
                pairs.append((self._for_missing(truth), truth))  # Or it would pass for a negative.
            else:
                pairs.append((guess, truth))
        if not pairs:
            raise BadOutput(f"output/{settings.output} has none of the rows that were asked for")
        # Otherwise it would pay to leave out the hard rows.
        value = self._measure(pairs + [(self._for_missing(one), one) for one in left.values()])
        reached = (value - self._baseline) / (settings.threshold - self._baseline)
        score = 1.0 if reached >= 1 - 1e-12 else max(0.0, min(reached, PASS_MARK))
        reason = f"{settings.metric} is {value:.4g}; full marks at {settings.threshold:g}"
        reason += f", none at {self._baseline:.4g}"
        if left or extra:
            score = min(score * len(pairs) / (len(self._truths) + extra), PASS_MARK)
            reason += f"; {len(left):,} rows are missing, and {extra:,} are extra or repeated"
        return Verdict(score, reason)

    def _for_missing(self, truth: Value) -> Value:
        """A wrong label, the worst rank, or the constant guess."""
        if self._settings.metric in _OF_NUMBERS:
            return self._middle
        is_positive = _label(truth) == self._settings.positive_label
        if self._settings.metric == "auc":
            return Value("", Decimal("-Infinity" if is_positive else "Infinity"))
        return Value("" if is_positive else self._settings.positive_label)

    @cached_property
    def _middle(self) -> Value:
        numbers = [_number(cell) for cell in self._truths]
        return Value("", Decimal((median if self._settings.metric == "mae" else fmean)(numbers)))

    def _values(self, rows: Rows) -> list[Value]:
        cells, style = rows.cells[:, self._column], rows.styles[self._column]
        known = {cell: read_value(cell, style) for cell in cells.unique()}
        return [known[cell] for cell in cells]

    def _guess(self, truths: list[Value]) -> float:
        metric = self._settings.metric
        if metric == "auc":
            return 0.5
        if metric in _OF_NUMBERS:
            return self._measure([(self._middle, truth) for truth in truths])
        commonest = Counter(map(_label, truths)).most_common(1)[0][0]
        label = self._settings.positive_label if metric == "f1" else commonest
        return self._measure([(Value(label, None), truth) for truth in truths])

    def _measure(self, pairs: Pairs, perfect: bool = False) -> float:
        metric, positive = self._settings.metric, self._settings.positive_label
        if metric == "auc":
            return 1.0 if perfect else _auc(pairs, lambda truth: _label(truth) == positive)
        if metric in _OF_NUMBERS:
            errors = [_number(guess) - _number(truth) for guess, truth in pairs]
            squared = fmean(error**2 for error in errors)
            if metric != "r2":
                return fmean(map(abs, errors)) if metric == "mae" else math.sqrt(squared)
            mean = fmean(_number(truth) for _, truth in pairs)
            spread = fmean((_number(truth) - mean) ** 2 for _, truth in pairs)
            return 1 - squared / spread if spread else 0.0
        guessed = Counter(_label(guess) for guess, _ in pairs)
        true = Counter(_label(truth) for _, truth in pairs)
        hits = Counter(_label(truth) for guess, truth in pairs if _label(guess) == _label(truth))
        if metric == "accuracy":
            return hits.total() / len(pairs)
        labels = [positive] if metric == "f1" else list(guessed | true)
        return fmean(2 * hits[one] / (guessed[one] + true[one] or 1) for one in labels)


def _label(cell: Value) -> str:
    if cell.number is None:
        return {"true": "1", "false": "0"}.get(cell.text, cell.text.casefold())
    return f"{cell.number.normalize() + 0:f}"


def _number(cell: Value) -> float:
    return math.nan if cell.number is None else float(cell.number)


def _auc(pairs: Pairs, is_positive: Callable[[Value], bool]) -> float:
    """The chance that a positive row is scored above a negative one, with ties as half."""
    ranked = sorted((_number(guess), is_positive(truth)) for guess, truth in pairs)
    wins, positives, negatives = 0.0, 0, 0
    for _, tied in groupby(ranked, key=lambda pair: pair[0]):
        counts = Counter(label for _, label in tied)
        wins += counts[True] * (negatives + counts[False] / 2)
        positives, negatives = positives + counts[True], negatives + counts[False]
    return wins / (positives * negatives) if positives and negatives else 0.5
