"""Tables that are given in Python: data frames of Polars or pandas, and lists of dicts."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np
import polars as pl

from worktrial.core.errors import InputError
from worktrial.files.errors import BadFile
from worktrial.results.files import Cells, as_text, column_names, typed_cells

if TYPE_CHECKING:
    import pandas as pd

_KEPT_IF_EMPTY = ("system", "score")


def is_pandas(value: object) -> "TypeGuard[pd.DataFrame | pd.Series[Any]]":
    """Whoever has such a value has imported pandas, so we need not."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def cells_of_polars(frame: pl.DataFrame) -> Cells:
    filled = _filled(frame.get_columns())
    filled.columns = _names(filled.columns)
    return typed_cells(filled, lambda row: f"index {row:,}")


def cells_of_pandas(table: "pd.DataFrame | pd.Series[Any]") -> Cells:
    """Column by column, since Polars' own conversion needs pyarrow and refuses mixed objects."""
    columns, index = pandas_columns(table), table.index
    names = _names([name for name, _ in columns])
    frame = _filled([_series(name, own) for name, (_, own) in zip(names, columns, strict=True)])
    return Cells(frame, lambda row: f"index {index[row : row + 1].tolist()[0]!r}")


def cells_of_rows(rows: Sequence[Mapping[str, Any]]) -> Cells:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    names = _names(list(map(str, keys)))
    columns = (([row.get(key) for row in rows]) for key in keys)
    frame = _filled([_of_objects(*pair) for pair in zip(names, columns, strict=True)])
    return Cells(frame, lambda row: f"index {row:,}")


def pandas_columns(table: "pd.DataFrame | pd.Series[Any]") -> "list[tuple[str, pd.Series[Any]]]":
    """Each level of the index that has a name is a column too, as `groupby` leaves them."""
    frame: Any = table.to_frame() if table.ndim == 1 else table  # type: ignore[operator]
    columns = [(_name(label), column) for label, column in frame.items()]
    taken = {name for name, _ in columns}
    levels = [
        (_name(label), frame.index.get_level_values(level).to_series())
        for level, label in enumerate(frame.index.names)
        if label is not None and _name(label) not in taken
    ]
    return levels + columns


def values_of(column: "pd.Series[Any]") -> list[Any]:
    """As Python's own, with None for each of pandas' ways to be missing."""
    # Through text, so that a 32-bit 0.1 stays 0.1.
    kind = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    is_narrow = str(kind).lower() in ("float16", "float32")
    values = (column.astype(str) if is_narrow else column).tolist()
    return [
        None if missing else float(value) if is_narrow else plain(value)
        for value, missing in zip(values, column.isna().tolist(), strict=True)
    ]


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's, and NaN as None."""
    if isinstance(value, np.float16 | np.float32):
        value = float(str(value))
    elif isinstance(value, np.datetime64):
        value = None if np.isnat(value) else str(value)
    elif isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return None if isinstance(value, float) and np.isnan(value) else value


def _names(header: Sequence[str]) -> list[str]:
    try:
        return column_names(header)
    except BadFile as error:
        raise InputError(f"The data frame: {error}.") from None


def _name(label: object) -> str:
    """`agg` labels a column with several parts, such as ("score", "mean")."""
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(filter(None, map(str, parts)))


def _series(name: str, column: "pd.Series[Any]") -> pl.Series:
    if str(column.dtype) in ("float64", "Float64"):
        return pl.Series(name, column.to_numpy(float, na_value=np.nan), nan_to_null=True)
    if column.dtype in (object, np.float16):
        return _of_objects(name, values_of(column))
    # Values of one type repeat, so each is converted once.
    codes, distinct = column.factorize()
    values = _of_objects(name, [*values_of(cast("pd.Index[Any]", distinct).to_series()), None])
    return values.gather(np.where(codes < 0, len(distinct), codes))


def _of_text(name: str, texts: list[str | None]) -> pl.Series:
    try:
        return pl.Series(name, texts, pl.String)
    except (UnicodeError, TypeError):  # Half of a surrogate pair.
        return pl.Series(name, list(map(as_text, texts)), pl.String)


def _of_objects(name: str, values: list[Any]) -> pl.Series:
    """Numbers stay numbers. All else is the text that a CSV file would have."""
    values = list(map(plain, values))
    kinds = set(map(type, values)) - {type(None)}
    if float in kinds and kinds <= {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    return _of_text(name, values if kinds <= {str} else list(map(as_text, values)))


def _filled(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A frame from `load` has every column, and an empty one says nothing of the trials."""
    return pl.DataFrame([c for c in columns if c.count() or c.name in _KEPT_IF_EMPTY])
