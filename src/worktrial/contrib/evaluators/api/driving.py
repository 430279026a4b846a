"""Lets someone else's runner drive an evaluator: it asks for tasks, and is told their scores."""

from collections.abc import Iterator
from functools import partial
from math import inf, isnan
from threading import Lock
from typing import NamedTuple, SupportsFloat

from worktrial.contrib.evaluators import replay, session
from worktrial.contrib.evaluators.api.making import opened
from worktrial.contrib.evaluators.api.results import Estimate, Scores, scores_result
from worktrial.contrib.evaluators.commands import with_budget
from worktrial.contrib.evaluators.documents import scores_document
from worktrial.contrib.evaluators.format import PoolTask, ids_for, task_in_words
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.replay import scores_of
from worktrial.plugins import Document, InputError
from worktrial.plugins.api import FilePath, check_count
from worktrial.plugins.text import first_few, plural, suggest


class Task(NamedTuple):
    """As the results that the evaluator was built from name it."""

    benchmark: str | None
    task: str | None


class Session:
    """One system's turn before an evaluator. Several threads may share it.

    What is asked depends only on what was told. So to resume, open it again and tell it all again.
    """

    def __init__(self, frozen: Frozen, system: str) -> None:
        self._frozen, self._system = frozen, system
        self._session = session.Session(frozen.evaluator)
        self._tasks = {Task(*task.name): task for task in frozen.evaluator.askable()}
        self._told: set[Task] = set()
        self._pending: dict[Task, None] = {}
        self._lock = Lock()

    def ask(self, count: int = 1) -> list[Task]:
        """Up to `count` more tasks. It has ended when it gives none and none is `pending`.

        An adaptive evaluator chooses by the scores so far, so ask for no more than you run at once.
        """
        check_count("count", count)
        with self._lock:
            asked: list[Task] = []
            while len(asked) < count and (found := self._session.ask()):
                asked.append(Task(*found.name))
            self._pending |= dict.fromkeys(asked)
            return asked

    def __iter__(self) -> Iterator[Task]:
        """One task at a time. Tell each one's score before you take the next."""
        while asked := self.ask():
            yield asked[0]

    @property
    def pending(self) -> list[Task]:
        """Those that were asked for, and not yet told."""
        return list(self._pending)

    @property
    def left_usd(self) -> float | None:
        """What is left of its budget in dollars, if it has one."""
        return self._session.left_usd

    def tell(
        self,
        task: Task | tuple[str | None, str | None] | str,
        score: SupportsFloat | None,
        cost_usd: SupportsFloat | None = None,
    ) -> None:
        """A score from 0 to 1, once a task. None or NaN is missing: no fault of the system's.

        A result that cost more than `left_usd` does not count, and ends the session.
        """
        with self._lock:
            key, pooled = self._find(task)
            where = task_in_words(key)
            found = _number(score, 1, f"{where}: a score should be from 0 to 1, or None if missing")
            cost = _number(cost_usd, inf, f"{where}: cost_usd should be 0 or more, or None")
            if key in self._told:
                raise InputError(f"{where}: was told already. Tell the mean of its repeats, once.")
            self._told.add(key)
            self._pending.pop(key, None)
            self._session.tell_within_budget(pooled, found, cost)

    def _find(self, given: object) -> tuple[Task, PoolTask]:
        if isinstance(given, tuple | list):
            keys = [key] if len(given) == 2 and (key := Task(*given)) in self._tasks else []
        else:
            keys = [key for key in self._tasks if str(given) in ids_for(key)]
            keys = [key for key in keys if key in self._pending] or keys
        if len(keys) > 1:
            choices = first_few([task_in_words(key) for key in keys])
            raise InputError(f"'{given}' could be {choices}. Give the task as `ask` gave it.")
        if not keys:
            near = suggest(str(given), map(task_in_words, self._pending or self._tasks))
            raise InputError(f"this evaluator asks no task {given!r}. {near}")
        return keys[0], self._tasks[keys[0]]

    def estimate(self) -> Estimate:
        """The predicted `score` and its `score_interval`, from what it has been told so far."""
        scores = self.result()._record
        return Estimate._of(scores.systems[0], partial(_document_of, scores))

    def result(self) -> Scores:
        """As `evaluator.run` gives it, with warnings of whatever weakens the score."""
        with self._lock:
            waiting = len(self._pending)
            warnings = [f"Asked for, and not yet told: {plural(waiting, 'task')}."] * bool(waiting)
            found = self._session.result(self._system)
        return scores_result(scores_of(self._frozen, [found], warnings))


def _document_of(scores: replay.Scores, _row: object) -> Document:
    return scores_document(scores)


def _number(given: SupportsFloat | None, most: float, rule: str) -> float | None:
    if given is None or type(given).__name__ == "NAType":
        return None
    number = float(given) if isinstance(given, SupportsFloat) else -inf
    if not (isnan(number) or (0 <= number <= most and number != inf)):
        raise InputError(f"{rule}, but is {given!r}.")
    return None if isnan(number) else number


def open(folder: FilePath, system: str = "system", *, system_usd: float | None = None) -> Session:
    """A session for one system, which `system` names. `system_usd` replaces its budget."""
    return Session(with_budget(opened(folder), system_usd), system)
