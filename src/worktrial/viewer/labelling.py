"""Which trials people label, what they are asked of each, and how far they have come."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from worktrial.core.errors import InputError
from worktrial.core.records import CheckResult, CriterionResult, now
from worktrial.core.text import printable
from worktrial.core.tree import digest_of
from worktrial.store import labels
from worktrial.store.labels import Label, Question
from worktrial.store.results import StoredTrial
from worktrial.viewer.catalog import Catalog

EACH_SYSTEM = 30
MAX_NAME = 80
_undoing = threading.Lock()


@dataclass(frozen=True)
class Item:
    """A trial to label. Pages and sheets know it only by its `code`."""

    code: str
    row: int
    trial: StoredTrial
    digest: str  # Of its submission.
    checks: Sequence[CheckResult]
    questions: Mapping[str, tuple[Question, CriterionResult]]  # By id.

    @property
    def answers(self) -> labels.Answers:
        return self.trial.run.answers_on(self.trial.record, self.digest)

    @property
    def outputs(self) -> set[str]:
        """The files that it asks about. An empty name stands for the whole of the work."""
        return {output for (output, _), _ in self.questions.values()}

    def verdicts(self, name: str) -> dict[str, bool | None]:
        own = self.answers.get(name, {})
        return {key: own.get(question) for key, (question, _) in self.questions.items()}

    def is_done_by(self, name: str) -> bool:
        return None not in self.verdicts(name).values()

    def label(self, name: str, key: str, met: bool | None, *, undoes: bool = False) -> Label:
        output, text = self.questions[key][0]
        about = {"trial": self.trial.record.id, "submission_digest": self.digest, "output": output}
        return Label(time=now(), labeller=name, criterion=text, met=met, undoes=undoes, **about)


def sample_of(catalog: Catalog, size: int | None) -> list[Item]:
    """Those that only people can grade come first, and then the judged ones."""

    def work() -> list[Item]:
        trials = catalog.loaded.from_runs.rows
        items = {row: _item(catalog, row) for row in trials["by_people"].arg_true()}
        judged = set(trials["label_order"].is_not_null().arg_true())
        # One with both kinds of check has its place among these even while it has no score.
        judged |= {row for row in items if not all(c.deterministic for c in items[row].checks)}
        rows = [*_in_turn(catalog, items, size), *_in_turn(catalog, judged, size or EACH_SYSTEM)]
        return [items.get(row) or _item(catalog, row) for row in list(dict.fromkeys(rows))[:size]]

    return catalog.memo.get(("sample", size), work)


def _in_turn(catalog: Catalog, rows: Iterable[int], rounds: int | None) -> Iterator[int]:
    """Each round has the next trial of each system, in an order of its own."""
    trials, queues = catalog.loaded.from_runs, defaultdict(list)
    run_ids = [run.id for run in trials.runs]
    keys = trials.rows.select(trials.run_numbers, "planned_as", "trial").rows()
    for row in rows:
        run, system, trial = keys[row]
        place, turn = (labels.label_order(run_ids[run] + salt, trial) for salt in ("", " turn"))
        queues[run_ids[run], system].append((place, turn, row))
    for group in zip_longest(*(sorted(queue)[:rounds] for queue in queues.values())):
        yield from (row for _, _, row in sorted(filter(None, group), key=lambda each: each[1]))


def _item(catalog: Catalog, row: int) -> Item:
    trial = catalog.loaded.from_runs[row].stored
    task = trial.plan.tasks_by_key[trial.record.task_key]
    if (grade := trial.run.trial(trial.record).state(task.grading_digest).grade) is None:
        raise InputError("the run is being graded again. Try once more when that has ended.")
    if trial.result.outdated_grade and any(
        not (c.deterministic or c.criteria) for c in grade.checks
    ):
        raise InputError(
            "some grades are by an earlier release, which did not record the judge's verdict on "
            "each criterion. Use `worktrial regrade` on the run first."
        )
    # It starts with letters, so that no spreadsheet takes it for a number or a date.
    code = f"work-{digest_of([trial.run.id, trial.record.id, grade.submission_digest])[:10]}"
    questions = {
        f"{code}-{digest_of(question)[:6]}": (question, each)
        for check in grade.checks
        for each in labels.criteria_of(check)
        for question in [(check.output, each.text)]
    }
    return Item(code, row, trial, grade.submission_digest, grade.checks, questions)


def labellers_of(items: Iterable[Item]) -> list[str]:
    return sorted({name for item in items for name, own in item.answers.items() if own})


def name_among(given: str, known: Iterable[str]) -> str:
    """Ada is one person, however she types her name."""
    name = " ".join(printable(given).split())[:MAX_NAME].strip()
    return next((each for each in known if each.casefold() == name.casefold()), name)


def undo(items: Sequence[Item], name: str) -> tuple[Item, str] | None:
    """Puts back what stood before this person's last verdict, and says where that was."""
    places: dict[tuple[str, ...], tuple[Item, str]] = {
        (item.trial.record.id, item.digest, *question): (item, key)
        for item in items
        for key, (question, _) in item.questions.items()
    }
    runs = {item.trial.run.path: item.trial.run for item in items}
    with _undoing:
        given: dict[tuple[str, ...], list[Label]] = defaultdict(list)  # Those not yet undone.
        for label in (one for run in runs.values() for one in labels.labels_in(run)):
            place = label.trial, label.submission_digest, label.output, label.criterion
            if label.labeller == name and place in places:
                given[place] = given[place][:-1] if label.undoes else [*given[place], label]
        if not (latest := [(own[-1].time, place) for place, own in given.items() if own]):
            return None
        _, last = max(latest)
        (item, key), earlier = places[last], given[last][:-1]
        before = earlier[-1].met if earlier else None
        labels.add_labels(item.trial.run, [item.label(name, key, before, undoes=True)])
    return item, key
