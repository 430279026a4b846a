"""Whatever Python gives as results: paths, data frames, rows, or what `run` returned."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict

import polars as pl

from worktrial.api.arguments import FilePath, path_of, refuse_unknown, several
from worktrial.api.rows import Trial
from worktrial.core.errors import InputError
from worktrial.core.text import printable
from worktrial.results.frames import cells_of_pandas, cells_of_rows, is_pandas
from worktrial.results.reading import DateOrder, Duplicates, Empty, Mark, Reading, parse_scale
from worktrial.results.sources import Loaded, Source, load_sources, without_skipped
from worktrial.store.results import StoredTrial

log = logging.getLogger("worktrial")
# A frame whose columns were all taken under their own names. A notebook would show it in red.
_ROUTINE = re.compile(r"The data frame: [\d,]+ rows?\. Took [a-z_, ]+\.( |$)")


class PandasFrame(Protocol):
    """Known by its shape, since a type from a package that may be absent would pass anything."""

    if TYPE_CHECKING:

        @property
        def iloc(self) -> Any: ...


_One: TypeAlias = FilePath | pl.DataFrame | pl.LazyFrame | PandasFrame
_Row: TypeAlias = Mapping[str, Any]
Sources: TypeAlias = _One | Iterable[_One | _Row | Sequence[_Row]]


class ReadingOptions(TypedDict, total=False):
    """The flags that say how sources are read."""

    benchmark: str | None
    column: Mapping[str, str] | None
    system: str | None
    metric: str | None
    scale: float | tuple[float, float] | str | None
    duplicates: Duplicates | None
    empty: Empty | None
    decimal: Mark | None
    dates: DateOrder | None


def reading_of(options: Mapping[str, Any]) -> Reading:
    refuse_unknown(options, ReadingOptions.__annotations__)
    given = dict(options)
    columns, scale = given.pop("column", None) or {}, given.pop("scale", None)
    if not isinstance(columns, Mapping):
        raise InputError("column: should be a dict from roles to columns, as {'system': 'llm'}.")
    if scale is not None:
        scale = parse_scale("..".join(map(str, several(scale))))
    return Reading({role: str(name) for role, name in columns.items()}, scale=scale, **given)


def sources_of(given: object) -> list[Source]:
    if isinstance(given, str | os.PathLike):
        return [path_of(given, "sources")]
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return [given.collect() if isinstance(given, pl.LazyFrame) else given]
    if is_pandas(given):
        return [cells_of_pandas(given)]
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise InputError(
            "sources: should be a path, a data frame, a list of rows or what `run` returned, "
            f"but one is of type {type(given).__name__}."
        )
    found: list[Source] = []
    rows = []
    for each in given:
        if isinstance(each, Trial) and (stored := each._as_stored()):
            found.append(stored)
        elif isinstance(each, Mapping):
            rows.append(each)
        else:
            found += sources_of(each)
    return [*found, cells_of_rows(rows)] if rows else found


def paths_in(sources: Iterable[Source]) -> list[Path]:
    """The files and folders that they come from. A data frame has none."""
    paths = (each.run.path if isinstance(each, StoredTrial) else each for each in sources)
    return list(dict.fromkeys(each for each in paths if isinstance(each, Path)))


def run_folders(sources: Sequence[Source]) -> list[Path]:
    """Empty unless all of them are folders, or trials from one."""
    are_runs = (isinstance(s, StoredTrial) or (isinstance(s, Path) and s.is_dir()) for s in sources)
    return paths_in(sources) if all(are_runs) else []


def on_disk(given: object, command: str) -> list[Path]:
    """For what reads files themselves. A run's result stands for its folder as that is now."""
    sources = sources_of(given)
    if not sources or not all(isinstance(each, Path | StoredTrial) for each in sources):
        raise InputError(f"{command} reads files and folders. Give a path, or what `run` returned.")
    return paths_in(sources)


def one_on_disk(given: object, command: str) -> Path:
    first, *others = on_disk(given, command)
    if others:
        raise InputError(f"{command} takes one run, and was given {len(others) + 1:,}.")
    return first


def read(sources: Sequence[Source], reading: Reading, more_numbers: Sequence[str] = ()) -> Loaded:
    return told(load_sources(sources, reading, more_numbers))


def told(loaded: Loaded) -> Loaded:
    for notice in loaded.notices:
        (inform if _ROUTINE.match(notice) else warn)(notice)
    return loaded


def counted_trials(sources: Sequence[Source], options: Mapping[str, Any]) -> pl.DataFrame:
    """Without those that an early stop skipped, which must not be taken for missing."""
    return without_skipped(read(sources, reading_of(options)).some_trials())[0]


def warn(notice: str) -> None:
    log.warning(printable(notice))


def inform(notice: str) -> None:
    log.info(printable(notice))
