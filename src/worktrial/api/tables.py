"""Results as data frames."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from worktrial.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def frame_of_records(records: Sequence[Any], kind: type[BaseModel] | None = None) -> pl.DataFrame:
    """One row each. Their `kind` gives the columns where there is no row."""
    if not records:
        return pl.DataFrame(schema=list(kind.model_fields if kind else ()))
    rows = [dict(_cells(record)) for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    # Where an interval or a record is None, its name stands in place of its columns'.
    parted = {name for name in names if all(row.get(name) is None for row in rows)}
    parted = {name for name in parted if any(_is_part(other, name, rows) for other in names)}
    return pl.DataFrame(
        [
            pl.Series(name, [row.get(name) for row in rows], strict=False)
            for name in names
            if name not in parted
        ]
    )


def _is_part(column: str, name: str, rows: Sequence[dict[str, Any]]) -> bool:
    return column.startswith(f"{name}_") and not any(name in r and column in r for r in rows)


def _cells(record: Any, lead: str = "") -> Iterator[tuple[str, Any]]:
    is_iterable = isinstance(record, BaseModel | dict)
    for key, value in (dict(record) if is_iterable else vars(record)).items():
        name = f"{lead}{key}"
        if isinstance(value, BaseModel | dict):
            yield from _cells(value, f"{name}_")
        elif _is_interval(name, value):
            yield from zip((f"{name}_low", f"{name}_high"), value or (None, None), strict=True)
        else:
            yield name, to_jsonable_python(value) if isinstance(value, list | tuple) else value


def _is_interval(name: str, value: object) -> bool:
    if value is None:
        return name.endswith("interval")
    is_pair = isinstance(value, tuple) and len(value) == 2
    return is_pair and all(isinstance(end, int | float | None) for end in value)  # type: ignore[attr-defined]


def pandas_of(frame: pl.DataFrame) -> "pd.DataFrame":
    """Polars' own conversion needs pyarrow."""
    try:
        import pandas as pd
    except ImportError:
        raise InputError("pandas is not installed. Install it, or call to_polars().") from None
    return pd.DataFrame(
        {
            c.name: pd.Series(c.to_list(), dtype=object) if c.dtype.is_nested() else c.to_numpy()
            for c in frame
        }
    )
