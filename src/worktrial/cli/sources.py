"""The arguments of every command that reads results, and the loading of what they name.

@app.command()
@reads_sources
def example(sources: Sources, plot: Plot = None, as_json: AsJson = False) -> None:
    frame = sources.trials()
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option

from worktrial.cli.flags import with_parameters
from worktrial.core.errors import InputError
from worktrial.results.reading import (
    DateOrder,
    Duplicates,
    Empty,
    Mark,
    Reading,
    parse_columns,
    parse_scale,
)

if TYPE_CHECKING:
    import polars as pl

    from worktrial.results.sources import Loaded


@dataclass(frozen=True)
class Sources:
    paths: list[Path]
    reading: Reading

    def load(self, more_numbers: Sequence[str] = (), *, caveats: bool = True) -> "Loaded":
        """Trials or votes. How they were read goes to standard error.

        So do the `caveats` about logs, unless the caller's own output has them.
        """
        from worktrial.cli.terminal import say
        from worktrial.results.logs.headlines import caveats_of
        from worktrial.results.sources import load_sources

        loaded = load_sources(self.paths, self.reading, more_numbers)
        grave = caveats_of(loaded.headlines)
        for notice in loaded.notices:
            if caveats or notice not in grave:
                say(notice, "yellow" if notice in grave else "dim", stderr=True)
        return loaded

    def trials(self, more_numbers: Sequence[str] = ()) -> "pl.DataFrame":
        """Without those that an early stop skipped, which must not be taken for missing."""
        from worktrial.results.sources import without_skipped

        return without_skipped(self.load(more_numbers).some_trials())[0]


def _sources(
    paths: Annotated[
        list[Path], Argument(metavar="SOURCE", help="Run folders, other tools' logs, or tables.")
    ],
    benchmark: Annotated[str | None, Option(metavar="NAME", help="Only this benchmark.")] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="ROLE=COLUMN", help="What a table's column holds: system=model."),
    ] = None,
    system: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The system of a table that has no column for it."),
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Which of a log's metrics is the score.")
    ] = None,
    scale: Annotated[
        str | None, Option(metavar="[WORST..]BEST", help="The scale of scores: 100, 1..5.")
    ] = None,
    duplicates: Annotated[
        Duplicates | None, Option(help="What to make of a trial that a table has twice.")
    ] = None,
    empty: Annotated[Empty | None, Option(help="What a table's empty score means.")] = None,
    decimal: Annotated[Mark | None, Option(help="A table's decimal mark.")] = None,
    dates: Annotated[DateOrder | None, Option(help="The order in a table's 01/02/2025.")] = None,
) -> Sources:
    if system and len(set(system)) > 1:
        raise InputError(
            "--system: give one name, which holds for every table without a system. For several "
            "systems, add a column `system` to each table."
        )
    reading = Reading(
        columns=parse_columns(column or []),
        system=system[0] if system else None,
        benchmark=benchmark,
        metric=metric,
        scale=None if scale is None else parse_scale(scale),
        duplicates=duplicates,
        empty=empty,
        decimal=decimal,
        dates=dates,
    )
    return Sources(paths or [], reading)


def reads_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the parameters of `_sources` in place of the command's `sources`.

    If that is `Annotated` with an argument or an option of its own, the paths may be left out.
    """
    shared = inspect.signature(_sources).parameters
    paths, *flags = shared.values()
    own = dict(inspect.signature(command).parameters)
    if spelled := get_args(own["sources"].annotation)[1:]:
        paths = paths.replace(annotation=Annotated[list[Path] | None, spelled[0]], default=None)
    own["sources"] = paths

    @wraps(command)
    def with_sources(**given: Any) -> None:
        sources = _sources(**{name: given.pop(name) for name in shared})
        command(sources=sources, **given)

    return with_parameters(with_sources, [*own.values(), *flags])
