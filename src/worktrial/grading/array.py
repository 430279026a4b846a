"""The `array` check: the share of an array's numbers that are right."""

import math
import re
from pathlib import Path
from typing import Any

from worktrial.core.check import FileCheckSettings, Margin
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten
from worktrial.core.units import MB, format_size
from worktrial.files.errors import BadFile
from worktrial.files.text import decode
from worktrial.grading.outputs import (
    output_file,
    reading_reference,
    room_beside,
    tally,
)
from worktrial.grading.worker import capped_verdict

MOST_BYTES = 128 * MB


class ArraySettings(FileCheckSettings):
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0


class ArrayCheck:
    settings_model = ArraySettings

    def __init__(self, settings: ArraySettings, hidden: Hidden) -> None:
        self._settings = settings
        self._reference = settings.reference_in(hidden)
        with reading_reference(self._reference):
            if self._reference.stat().st_size > MOST_BYTES:
                raise BadFile(f"is larger than the limit of {format_size(MOST_BYTES)}")
            self._most_bytes = room_beside(8 * _array(self._reference).size)

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading.submission)

    def _compare(self, submission: Submission) -> Verdict:
        import numpy as np

        settings, wanted = self._settings, _array(self._reference)
        found = _array(output_file(submission, settings.output, self._most_bytes))
        if found.squeeze().shape != wanted.squeeze().shape:
            raise BadFile(f"has the shape {found.shape}, expected {wanted.shape}")
        found = found.reshape(wanted.shape)
        with np.errstate(all="ignore"):
            margin = np.maximum(settings.tolerance, settings.relative_tolerance * np.abs(wanted))
            # A hair more, so that a difference of exactly the tolerance is within it.
            right = (np.abs(found - wanted) <= margin * (1 + 1e-9)) & np.isfinite(wanted)
        right |= (found == wanted) | (np.isnan(found) & np.isnan(wanted))
        first = np.unravel_index(right.argmin(), right.shape)
        mistake = f"at {list(map(int, first))}: {found[first]:.10g}, expected {wanted[first]:.10g}"
        return tally(int(right.sum()), wanted.size, "number", mistake)


def _array(path: Path) -> Any:
    import numpy as np

    with path.open("rb") as file:
        is_npy = file.read(6) == b"\x93NUMPY"
    try:
        # Mapped, so that a header cannot ask for more memory than the file has bytes.
        array = np.load(path, "r", allow_pickle=False) if is_npy else np.array(_rows(path))
    except BadFile:
        raise
    except Exception as error:  # noqa: BLE001 - on a damaged header, NumPy raises all sorts
        raise BadFile(f"is not an array of numbers ({shorten(str(error), 80)})") from None
    if array.dtype.kind not in "biufc" or not array.size:
        raise BadFile("holds no numbers")
    return np.atleast_1d(array.astype(complex if array.dtype.kind == "c" else float))


def _rows(path: Path) -> list[list[float]]:
    try:
        text = decode(path.read_bytes())
    except BadFile:
        raise BadFile("is neither a .npy file nor text") from None
    separator = next((one for one in (";", "\t", ",") if one in text), None)
    rows: list[list[float]] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip(";,\t "):
            continue
        quoted = separator == "," and '"' in line
        cells = re.findall(r'"[^"]*"|[^,]+', line) if quoted else line.split(separator)
        try:
            rows.append([_number(cell) for cell in cells])
        except ValueError:
            if rows:  # Above the first numbers, words are a title or a header.
                raise BadFile(f"has something in line {number} that is no number") from None
        if rows and len(rows[-1]) != len(rows[0]):
            raise BadFile(f"has {len(rows[-1])} numbers in line {number}, not {len(rows[0])}")
    return rows


def _number(cell: str) -> float:
    written = cell.strip(' "').replace(",", ".")
    return float(written) if written else math.nan
