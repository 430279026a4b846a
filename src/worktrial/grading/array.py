"""The `array` check: the share of an array's numbers that are right."""

import csv
import math
import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from worktrial.core import marks
from worktrial.core.check import FileCheckSettings, Margin
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten
from worktrial.core.units import MB, format_size
from worktrial.files.errors import BadFile, as_input_error
from worktrial.files.numbers import Mark, decimal_mark, parse_number
from worktrial.files.text import decode
from worktrial.files.values import is_noise
from worktrial.grading.outputs import marked, output_file, output_limit, tally
from worktrial.grading.worker import capped_verdict

MAX_BYTES = 1024 * MB  # Of a reference.
_SINGLE_NOISE = 5e-7  # A few steps of a 32-bit float.
_LINES_SAMPLED = 200
_MISSING = ("", "na", "n/a", "#n/a", "null", "none")


class ArraySettings(FileCheckSettings):
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0


class ArrayCheck:
    settings_model = ArraySettings

    def __init__(self, settings: ArraySettings, hidden: Hidden) -> None:
        self._settings = settings
        self._reference = settings.reference_in(hidden)
        with as_input_error(self._reference):
            if self._reference.stat().st_size > MAX_BYTES:
                raise BadFile(f"is larger than the limit of {format_size(MAX_BYTES)}")
            self._size = 8 * _array(self._reference).size

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading, self._size)

    def _compare(self, submission: Submission) -> Verdict:
        settings, wanted = self._settings, _array(self._reference)
        found = _array(output_file(submission, settings.output, output_limit(self._size)), wanted)
        if found.squeeze().shape != wanted.squeeze().shape:
            raise BadFile(f"has the shape {found.shape}, expected {wanted.shape}")
        found = found.reshape(wanted.shape)
        right = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
        with np.errstate(all="ignore"):
            right[~right] = self._is_near(found[~right], wanted[~right])
        wrong = np.flatnonzero(~right)
        kept = [self._mark(flat, found, wanted) for flat in wrong[: marks.MAX_MARKS]]
        verdict = tally(int(right.sum()), wanted.size, "number", [m.message for m in kept[:1]])
        return marked(verdict, kept, len(wrong))

    def _mark(self, flat: int, found: Any, wanted: Any) -> marks.Mark:
        index = np.unravel_index(flat, wanted.shape)
        path, got, right = (
            str(list(map(int, index))),
            f"{found[index]:.10g}",
            f"{wanted[index]:.10g}",
        )
        return marks.Mark(
            kind="wrong",
            message=f"at {path}: {got}, expected {right}",
            at=marks.Location(file=self._settings.output, path=path),
            reference=marks.Location(file=self._settings.reference_name, path=path),
            got=got,
            expected=right,
        )

    def _is_near(self, found: Any, wanted: Any) -> Any:
        kinds = found.dtype.kind + wanted.dtype.kind
        is_single = bool({found.dtype.char, wanted.dtype.char} & {"f", "F"})
        wide = complex if "c" in kinds else float
        size, gap = np.abs(wanted.astype(wide)), np.abs(found.astype(wide) - wanted)
        margin = np.maximum(self._settings.tolerance, self._settings.relative_tolerance * size)
        # A hair more, so that a difference of exactly the tolerance is within it.
        beyond = gap - margin * (1 + 1e-9)
        noise = is_noise(beyond, size) | (is_single & (beyond <= _SINGLE_NOISE * size))
        # Two whole numbers that differ are two counts or ids, however large.
        are_whole = (np.abs(found.astype(wide)) % 1 == 0) & (size % 1 == 0) & (size < 2.0**64)
        return np.isfinite(wanted) & (((beyond <= 0) & (margin > 0)) | (noise & ~are_whole))


def _array(path: Path, like: Any = None) -> Any:
    """Text that could be read in several ways is read in one that gives it the shape of `like`."""
    with path.open("rb") as file:
        is_npy = file.read(6) == b"\x93NUMPY"
    try:
        # Mapped, so that a header cannot ask for more memory than the file has bytes.
        array = np.load(path, "r", allow_pickle=False) if is_npy else _from_text(path, like)
    except (BadFile, MemoryError):
        raise
    except Exception as error:  # noqa: BLE001 - on a damaged header, NumPy raises all sorts
        raise BadFile(f"is not an array of numbers ({shorten(str(error), 80)})") from None
    if array.dtype.kind not in "biufc" or not array.size:
        raise BadFile("holds no numbers")
    return np.atleast_1d(np.asarray(array))


def _from_text(path: Path, like: Any) -> Any:
    try:
        text = decode(path.read_bytes())
    except BadFile:
        raise BadFile("is neither a .npy file nor text") from None
    # JSON, or NumPy's print.
    if re.match(r"[\s\[]*\[\s*[-.\d]", text) and text.rstrip().endswith("]"):
        rows = re.split(r"\][\s,]*\[", text)
        text = "\n".join(" ".join(re.sub(r"[][,]", " ", row).split()) for row in rows)
    lines = text.split("\n")
    numeric = (line for line in lines if re.match(r'[\s",;|]*[-+(\u2212]?[.,]?\d', line))
    sample = list(islice(numeric, _LINES_SAMPLED))
    separator = next((one for one in ";\t|," if sample and one in sample[-1]), None)
    is_one_column = like is not None and like.size == len(list(filter(None, lines))) > 1
    if separator == "," and (is_one_column or re.search(r"\d,\d+ +-?\d+,\d", sample[-1])):
        separator = None  # Its commas are decimal marks.
    mark = decimal_mark(cell for line in sample for cell in _cells(line, separator))
    mark = mark or ("," if separator in (";", None) and "," in "".join(sample) else ".")
    if like is None and separator and all(line.endswith(separator) for line in lines if line):
        lines = [line.removesuffix(separator) for line in lines]  # That is no column of blanks.
    array = np.array(_rows(lines, separator, mark))
    if array.ndim != 2:
        return array
    array = array[:, ~np.isnan(array).all(axis=0)] if _has_more(array, like) else array
    # pandas numbers the columns in a first row, and the rows in a first column.
    if _has_more(array, like) and _counts_up(array[0, int(np.isnan(array[0, 0])) :]):
        array = array[1:]
    return array[:, 1:] if _has_more(array, like) and _counts_up(array[:, 0]) else array


def _has_more(array: Any, like: Any) -> bool:
    return like is not None and array.size > like.size


def _counts_up(values: Any) -> bool:
    return bool(len(values)) and values.tolist() == list(range(len(values)))


def _cells(line: str, separator: str | None) -> list[str]:
    if separator and '"' in line:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def _rows(lines: list[str], separator: str | None, mark: Mark) -> list[list[float]]:
    """Words are a title or a header above the numbers, or a note below them."""
    rows: list[list[float]] = []
    words_at = None
    for number, line in enumerate(lines, start=1):
        if not line.strip(';,|\t "') or line.startswith(("# ", "```")):
            continue
        cells = _cells(line, separator)
        try:
            row = [_number(cell.strip(' "\xa0'), mark) for cell in cells]
        except ValueError:
            is_note = separator and sum(map(bool, map(str.strip, cells))) == 1 and " " in line
            figures = sum(parse_number(cell.strip(), mark) is not None for cell in cells)
            if (rows and not is_note) or (separator and 2 * figures > len(cells)):
                raise BadFile(f"has something in line {number} that is no number") from None
            words_at = words_at or (number if rows else None)
            continue
        if words_at:
            raise BadFile(f"has something in line {words_at} that is no number")
        if rows and len(row) != len(rows[0]):
            raise BadFile(f"has {len(row)} numbers in line {number}, not {len(rows[0])}")
        rows.append(row)
    return rows


def _number(cell: str, mark: Mark) -> float:
    if mark == "." or "." not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    if cell.lower() in _MISSING:
        return math.nan
    if (number := parse_number(cell, mark)) is None:
        raise ValueError(cell)
    return float(number)
