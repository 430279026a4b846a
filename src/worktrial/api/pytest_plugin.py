"""The fixture `worktrial_run`, which makes an evaluation an ordinary test.

Every pytest beside which worktrial is installed loads this, so it imports nothing until it is used.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from worktrial.api.running import Run

_MAX_TOLD = 5
_SAVED = pytest.StashKey[set[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("worktrial").addoption(
        "--worktrial-save-baseline",
        action="store_true",
        help="make each worktrial_run write its `baseline` file, and not compare with it",
    )


@pytest.fixture
def worktrial_run(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Callable[..., Run]":
    """Calls `worktrial.run` in a new folder, and fails the test unless the run passed.

    Give it `fail_under`, a `baseline` or both. A missing trial always fails.
    """
    saves = request.config.getoption("--worktrial-save-baseline")
    saved = request.config.stash.setdefault(_SAVED, set())

    def run(experiment: Any = None, **keys: Any) -> "Run":
        __tracebackhide__ = True
        import worktrial

        if keys.get("dry_run"):
            pytest.fail("dry_run: measures nothing. Call worktrial.run for that.", pytrace=False)
        # Never a folder of an earlier session, whose trials would answer for today's code.
        keys["out"] = keys.get("out") or tmp_path_factory.mktemp("worktrial")
        try:
            found: Run = worktrial.run(experiment, **_with_baseline(keys, saves, saved))
        except worktrial.InputError as error:
            why = str(error)
        else:
            if found.passed:
                return found
            why = "\n\n".join(filter(None, [found._why_it_failed(), _lowest(found)]))
        pytest.fail(why, pytrace=False)

    return run


def _with_baseline(keys: dict[str, Any], saves: bool, saved: set[str]) -> dict[str, Any]:
    from worktrial import InputError
    from worktrial.api.gating import GateKeys

    baseline = keys.get("baseline")
    if not isinstance(baseline, str | os.PathLike) or os.path.isdir(baseline):
        return keys
    if saves:
        if (path := os.path.realpath(baseline)) in saved:
            raise InputError(
                f"{os.fspath(baseline)}: another call has saved its results there, and would be "
                "compared with these. Give each call a baseline of its own."
            )
        saved.add(path)
        gates = {*GateKeys.__annotations__, "baseline", "until_settled", "max_repeats"}
        return {k: v for k, v in keys.items() if k not in gates} | {"save_baseline": baseline}
    if not os.path.exists(baseline):
        raise InputError(
            f"{os.fspath(baseline)}: not found. To write it, run pytest with "
            "--worktrial-save-baseline, and commit the file."
        )
    return keys


def _lowest(run: "Run") -> str:
    """Why some trials fell short, since CI often throws the run folder away."""
    from worktrial import show
    from worktrial.core.text import printable, shorten

    regressed = (
        {t for s in run.gate.systems for t in s.regressed_tasks} if run.gate is not None else ()
    )
    short = [row for row in run if row.score is not None and not row.passed]
    short.sort(key=lambda row: (row.task not in regressed, row.score))
    firsts = {(row.task, row.system): row for row in reversed(short)}
    lines = []
    for row in [row for row in short if firsts[row.task, row.system] is row][:_MAX_TOLD]:
        grade = show(row).grade
        reasons = " ".join(c.reason for c in (grade.checks if grade else ()) if c.score != 1)
        stop = "" if row.stop == "finished" else f" ({row.stop})"
        told = f"{row.task}, {row.system}: {row.score:.2f}{stop}. {' '.join(reasons.split())}"
        lines.append(f"  {printable(shorten(told, 300))}")
    count = f"{len(short):,} of {len(run):,} trials fell short, such as:"
    return "\n".join([count, *lines]) if lines else ""
