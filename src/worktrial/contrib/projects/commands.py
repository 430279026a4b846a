"""The command `task mine`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from worktrial.plugins.cli import AsJson, Flag

SWE_BENCH_REPOS = Flag(
    ("run", "task check"), "FILE", "For SWE-bench's tasks: each repository's commands or image."
)
_Command = Annotated[str, Option(metavar="COMMAND", help="What runs the project's tests.")]


def mine(
    repo: Annotated[Path, Argument(metavar="REPO", help="A git clone. It is only read.")],
    test: _Command,
    out: Annotated[Path, Option(metavar="DIR", help="Where the tasks go. Run again to add more.")],
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Try only the newest N commits that could do.")
    ] = None,
    setup: Annotated[
        str | None,
        Option(
            metavar="COMMAND", help="Installs the dependencies (worked out for Python and npm)."
        ),
    ] = None,
    build: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Runs before each test run (the set-up's other steps)."),
    ] = None,
    branch: Annotated[str, Option(metavar="NAME", help="Whose history is read.")] = "HEAD",
    protect: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Files that are tests, though not named so."),
    ] = None,
    editable: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Files that are source, named like tests.")
    ] = None,
    repeats: Annotated[
        int, Option(metavar="N", min=1, max=100, help="Runs of the tests before, and after.")
    ] = 2,
    issues: Annotated[
        Path | None, Option(metavar="FILE", help="Take instructions from these issues.")
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Writes instructions. It costs money.")
    ] = None,
    image: Annotated[
        str | None, Option("--image", metavar="IMAGE", help="Use it, and not this host's programs.")
    ] = None,
    sandbox: Annotated[str | None, Option(metavar="NAME", help="local, docker or qemu.")] = None,
    concurrency: Annotated[
        int | None, Option(metavar="N", min=1, help="Commits tried at once (one for each core).")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make tasks of a repository's past commits, graded by its own tests."""
    import asyncio

    from worktrial.contrib.projects import mining
    from worktrial.plugins.cli import print_made, print_result, say

    options = mining.MineOptions(
        repository=repo,
        test=test,
        out=out,
        limit=limit,
        setup=setup,
        build=build,
        branch=branch,
        protect=protect or (),
        editable=editable or (),
        repeats=repeats,
        issues=issues,
        model=model,
        image=image,
        sandbox=sandbox,
        concurrency=concurrency,
    )
    made = asyncio.run(mining.mine(options, lambda line: say(line, "dim", stderr=True)))
    print_result(made, as_json, lambda _: print_made(made, out))
    raise Exit(0 if made.tasks else 1)
