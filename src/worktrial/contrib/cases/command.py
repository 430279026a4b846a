"""`worktrial task import`. Every command loads this module, so it imports the rest on use."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from worktrial.plugins.cli import AsJson


def import_cases(
    cases: Annotated[
        Path, Argument(metavar="CASES", help="A table with a row for each case, or their folder.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder of tasks, new or to add to.")],
    instruction: Annotated[
        str | None,
        Option(metavar="TEXT", help="For cases with none: a text or its file, with {{COLUMN}}s."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="Which has the id, instruction, input, deliverable or minutes.",
        ),
    ] = None,
    hold_out: Annotated[
        float | None, Option(metavar="SHARE", help="Label this share of the cases as held out.")
    ] = None,
    replace_personal: Annotated[
        bool, Option("--replace-personal", help="Replace personal data and secrets by stand-ins.")
    ] = False,
    sandbox: Annotated[
        str | None, Option(metavar="NAME", help="Where the tasks are checked.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Turn past cases of office work into checked tasks."""
    import asyncio
    from functools import partial

    from worktrial.contrib.cases import importing
    from worktrial.contrib.cases.printing import Progress, print_imported
    from worktrial.plugins.cli import print_result, say

    options = importing.Options(
        cases, out, instruction, column or (), hold_out, replace_personal, sandbox
    )
    imported = asyncio.run(importing.import_cases(options, Progress(partial(say, stderr=True))))
    print_result(imported, as_json, partial(print_imported, out=out))
    raise Exit(0 if imported.tasks else 1)
