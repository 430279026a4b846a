"""Works out a workbook's formulas with IronCalc, and knows where that cannot be relied on."""

import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

_ERROR = re.compile(r"#[A-Z/0]+[!?]?")
# IronCalc applies only some functions to whole ranges, and is silent about the others. Nor does it
# forgive a last binary digit before it cuts a number off, as in INT(4.35 * 100).
_DOUBTFUL = re.compile(r"SUMPRODUCT|_xlfn\.|^\{|\b(INT|TRUNC|FLOOR|CEILING)\(", re.IGNORECASE)

Place = tuple[str, tuple[int, int]]  # The sheet, and the row and the column.


def is_error(value: object) -> bool:
    return isinstance(value, str) and _ERROR.fullmatch(value) is not None


class Engine:
    def __init__(self, path: Path, formulas: dict[Place, str]) -> None:
        self._model = _load(path)
        sheets = self._model.get_worksheets_properties()
        self._numbers = {sheet["name"]: number for number, sheet in enumerate(sheets)}
        self._formulas = formulas
        for place, formula in formulas.items():
            # On loading, it narrows a range to one cell even here, where Excel does not.
            if "SUMPRODUCT" in formula.upper() and formula.startswith("="):
                self.type_in(place, formula)

    def type_in(self, place: Place, typed: str) -> None:
        self._model.set_user_input(self._numbers[place[0]], *place[1], typed)

    def pin(self, place: Place, value: float | str | bool) -> None:
        """Put a value in place of a formula, for the formulas that depend on it."""
        kind = "bool" if isinstance(value, bool) else "text" if isinstance(value, str) else "number"
        getattr(self._model, f"update_cell_with_{kind}")(self._numbers[place[0]], *place[1], value)

    def values(self, places: list[Place]) -> dict[Place, object]:
        self._model.evaluate()
        return {p: self._model.get_cell_value(self._numbers[p[0]], *p[1]) for p in places}

    def is_doubtful(self, place: Place, value: object) -> bool:
        unknown = value in ("#NAME?", "#N/IMPL!", "#ERROR!")
        return unknown or _DOUBTFUL.search(self._formulas[place]) is not None


def _load(path: Path) -> Any:
    import ironcalc
    from openpyxl import load_workbook

    try:
        return ironcalc.load_from_xlsx(str(path))
    except (
        ironcalc.WorkbookError
    ):  # It needs styles, and finds comments only where Excel puts them.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = load_workbook(file, keep_links=False)
    for sheet in book.worksheets:
        for cell in sheet._cells.values():  # Only those in use.
            if cell.comment:
                cell.comment = None
    with tempfile.NamedTemporaryFile(suffix=".xlsx") as plain:
        book.save(plain.name)
        return ironcalc.load_from_xlsx(plain.name)
