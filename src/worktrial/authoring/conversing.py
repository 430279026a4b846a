"""The flaws that only a task with an app or a user can have."""

import re
import shlex

from worktrial.authoring.tester import Flaw, TaskTester
from worktrial.core.app import SimulatedUser
from worktrial.core.errors import first_few
from worktrial.core.revisions import type_of
from worktrial.core.task import NO_FILES, Solution, Task
from worktrial.core.text import shorten
from worktrial.grading.phrases import lacking

# An e-mail address, a name with a digit in it, or a long number. Not an amount, a date or "24h".
_FACT = re.compile(
    r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\b[^\W\d][\w-]*\d\w*|(?<![\w.,$])\d{5,}\b(?![.,]\d)"
)
_COPIED = 12  # So many words in a row are no chance.


def told_too_much(task: Task) -> Flaw | None:
    """What a user knows, an agent should have to ask for."""
    if not isinstance(task.user, SimulatedUser):
        return None
    facts = dict.fromkeys(_FACT.findall(task.user.goal))
    given = [fact for fact in facts if not lacking(task.instruction, [fact], ignore_case=True)]
    goal, told = (
        re.findall(r"\w+", text.casefold()) for text in (task.user.goal, task.instruction)
    )
    length, whole = min(_COPIED, max(len(goal), 5)), f" {' '.join(told)} "
    runs = (" ".join(goal[at : at + length]) for at in range(len(goal) - length + 1))
    given += next(([run] for run in runs if f" {run} " in whole), [])
    if not given:
        return None
    quoted = first_few([repr(shorten(one, 80)) for one in given])
    mend = "Take it out, so that the agent has to ask. If it belongs there, add `waive: leak`."
    return Flaw("leak", "user", f"The instruction has what only the user knows: {quoted}.", mend)


async def passes_by_reciting(tester: TaskTester) -> Flaw | None:
    if not any(type_of(check) == "said" for check in tester.checks):
        return None
    reciting = Solution(NO_FILES, shlex.join(["printf", "%s", tester.task.instruction]))
    if not (await tester.grade((await tester.left_by(reciting))[0])).passed:
        return None
    mend = "Have `said` look for something that must be looked up or worked out."
    return Flaw("shortcut", "said", "Reciting the instruction passes.", mend)
