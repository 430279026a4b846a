"""`worktrial.task.import_`."""

from collections.abc import Mapping
from functools import partial

from worktrial.contrib.cases import importing
from worktrial.contrib.cases.printing import Progress, print_imported
from worktrial.plugins.api import (
    Fields,
    FilePath,
    Names,
    Result,
    inform,
    number_of,
    optional_text,
    pairs_of,
    path_of,
    wait,
)


class Imported(Result, Fields[importing.Imported]):
    """What `task import --json` prints."""


def import_(
    cases: FilePath,
    *,
    out: FilePath,
    instruction: FilePath | None = None,
    columns: Mapping[str, str] | Names | None = None,
    hold_out: float | None = None,
    replace_personal: bool = False,
    sandbox: str | None = None,
) -> Imported:
    """Turn past cases of office work, in a table or a folder, into checked tasks."""
    options = importing.Options(
        path_of(cases, "cases"),
        path_of(out, "out"),
        optional_text(instruction, "instruction"),
        pairs_of(columns),
        number_of(hold_out, "hold_out"),
        replace_personal,
        sandbox,
    )
    imported = wait(lambda: importing.import_cases(options, Progress(inform)))
    return Imported._of(imported, partial(print_imported, out=options.out))
