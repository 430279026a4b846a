"""`worktrial.task.mine`."""

from functools import partial

from worktrial.contrib.projects import mining
from worktrial.plugins.api import (
    FilePath,
    Made,
    Names,
    check_count,
    inform,
    optional_path,
    path_of,
    several,
    wait,
)
from worktrial.plugins.cli import print_made


def mine(
    repo: FilePath,
    *,
    test: str,
    out: FilePath,
    limit: int | None = None,
    setup: str | None = None,
    build: str | None = None,
    branch: str = "HEAD",
    protect: Names | None = None,
    editable: Names | None = None,
    repeats: int = 2,
    issues: FilePath | None = None,
    model: str | None = None,
    image: str | None = None,
    sandbox: str | None = None,
    concurrency: int | None = None,
) -> Made:
    """Make tasks of a repository's past commits, graded by its own tests."""
    for name, count in {"limit": limit, "repeats": repeats, "concurrency": concurrency}.items():
        check_count(name, count)
    folder = path_of(out, "out")
    options = mining.MineOptions(
        repository=path_of(repo, "repo"),
        test=test,
        out=folder,
        limit=limit,
        setup=setup,
        build=build,
        branch=branch,
        protect=several(protect),
        editable=several(editable),
        repeats=repeats,
        issues=optional_path(issues, "issues"),
        model=model,
        image=image,
        sandbox=sandbox,
        concurrency=concurrency,
    )
    return Made._of(wait(lambda: mining.mine(options, inform)), partial(print_made, out=folder))
