"""The solution of a task that has no solve.sh, and whose `state` check lists the right calls."""

import json
import shlex
from collections.abc import Sequence

from worktrial.core.check import ListsCalls
from worktrial.core.task import Solution
from worktrial.core.tree import Tree
from worktrial.tasks.declared import DeclaredCheck

MEND = (
    "It is made of the `state` check's calls and the phrases of `said`. List there every call that "
    "is required, `ignore` what differs from run to run, or write solution/solve.sh."
)


def derived_solution(
    checks: Sequence[DeclaredCheck], reference: Tree, files: Tree
) -> Solution | None:
    """`files` is the task's solution/, which may hold wrong answers."""
    for check in checks:
        with check.document.blaming(check.place):
            settings = check.settings
            calls = settings.listed_calls(reference) if isinstance(settings, ListsCalls) else None
        if calls is not None:
            break
    else:
        return None
    lines = ["set -e"]
    for call in calls:
        lines += [f"{shlex.join(['tool', call.tool, json.dumps(call.arguments)])} >&2"]
    for said in (check.settings for check in checks if check.settings.type == "said"):
        lines += [shlex.join(["printf", r"%s ;\n", phrase]) for phrase in vars(said)["contains"]]
    return Solution(files, "\n".join(lines) + "\n")
