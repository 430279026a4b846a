"""What differs between two protocols, and between two locks."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from worktrial.core.conditions import Conditions
from worktrial.core.errors import first_few
from worktrial.core.lock import Lock
from worktrial.core.plan import SystemRecord, TaskRecord, files_key
from worktrial.core.records import Record
from worktrial.core.text import shorten
from worktrial.reports.card.entries import in_words

_SHORT = 12  # Of a digest.
_MAX_NAMED = 5  # Tasks with the same difference, before they are told of together.
_NO_PROTOCOL = {"organization", "relationship", "source_type", "dataset", "generates"}
_DIGESTS = {
    "seen_digest": "what the agent is given",
    "grading_digest": "grading",
    "solution_digest": "solution",
    "environment_digest": "environment",
    "user_digest": "its user's model",
    "files_digest": "files",
    "source_digest": "source",
    "script_digest": "script",
}
_OF_THE_EXPERIMENT = (
    *("repeats", "seed", "retries", "budget_usd", "stop_when"),
    *("judge", "user", "columns"),
)


class Difference(Record):
    """None on one side means that it is absent there, or not disclosed."""

    subject: str  # A system, a task, or the whole run.
    item: str
    a: str | None
    b: str | None
    file: str | None = None  # Its path in the project, if the item is a file.


def differences_of_protocols(subject: str, a: Conditions, b: Conditions) -> list[Difference]:
    return list(_differing(subject, *(c.model_dump(exclude=_NO_PROTOCOL) for c in (a, b))))


def all_differences(a: Lock, b: Lock) -> list[Difference]:
    """For two locks of one experiment, whose systems have the same names."""
    names = [system.name for system in a.systems if any(system.name == s.name for s in b.systems)]
    systems = (differences_of_systems(name, a, b, (name, name)) for name in names)
    return differences_of_locks(a, b) + [each for found in systems for each in found]


def differences_of_systems(
    subject: str, a: Lock, b: Lock, names: tuple[str, str]
) -> list[Difference]:
    one, other = (
        next(system for system in lock.systems if system.name == name)
        for lock, name in zip((a, b), names, strict=True)
    )
    files = a.agent_files.get(one.name, {}), b.agent_files.get(other.name, {})
    found = list(_files(subject, _agents_folder(b, other), *files))
    skip = {"name", "digest", "measurement", *(["files_digest"] if found else [])}
    found += _differing(subject, one.model_dump(exclude=skip), other.model_dump(exclude=skip))
    used = a.uses.get(one.name, {}), b.uses.get(other.name, {})
    for name in sorted(name for name in used[0].keys() & used[1] if used[0][name] != used[1][name]):
        was, now = (own[name] and shorten(own[name] or "", _SHORT + 1) for own in used)
        found.append(Difference(subject=subject, item=name, a=was, b=now))
    if not found and one.digest != other.digest and one.env and not one.measurement:
        item = f"the value of {' or '.join(one.env)}"
        found.append(Difference(subject=subject, item=item, a="one value", b="another"))
    return found


def differences_of_locks(a: Lock, b: Lock) -> list[Difference]:
    """Of the tasks and the run as a whole. What only one of them has met yet is left out."""
    if a.public or b.public:
        a, b = a.for_publishing(), b.for_publishing()
    settings = ({key: lock.experiment.get(key) for key in _OF_THE_EXPERIMENT} for lock in (a, b))
    found = list(_differing("run", *settings))
    if a.worktrial and b.worktrial:
        found += _differing("run", {"worktrial": a.worktrial}, {"worktrial": b.worktrial})
    places = {files_key(t.id, t.format): t for t in b.tasks}
    changed = set()
    for key in (key for key in a.task_files if key in b.task_files and key in places):
        folder = places[key].path
        folder = posixpath.dirname(folder) if places[key].format == "questions" else folder
        files = list(_files(key.rstrip("/"), folder, a.task_files[key], b.task_files[key]))
        changed |= {key} if files else set()
        found += files
    return found + _together(list(_of_tasks(a, b, changed)))


def _of_tasks(a: Lock, b: Lock, with_changed_files: set[str]) -> Iterator[Difference]:
    ours, theirs = ({(t.id, t.variant, t.repeat): t for t in lock.tasks} for lock in (a, b))
    for key in ours | theirs:
        one, other = ours.get(key), theirs.get(key)
        name = "@".join(filter(None, key[:2]))
        if one and other:
            explained = files_key(one.id, one.format) in with_changed_files
            yield from _differing(name, _facts(one, explained), _facts(other, explained))
        elif key[2] in (None, 1):
            yield Difference(subject=name, item="task", a=one and "there", b=other and "there")
    for task in (task for task in a.images if task in b.images):
        yield from _differing(task, {"image": a.images[task]}, {"image": b.images[task]})


def _facts(task: TaskRecord, explained: bool) -> dict[str, Any]:
    """A changed file says more than the digests that change with it."""
    facts = {
        "seed",
        "limits",
        "sandbox",
        "isolated",
        "network",
        "environment_digest",
        "user_digest",
    }
    digests = set() if explained else {"seen_digest", "grading_digest", "solution_digest"}
    return task.model_dump(include=facts | digests)


def _together(found: list[Difference]) -> list[Difference]:
    """A limit that changed for a thousand tasks is one difference."""
    alike: dict[tuple[str, str | None, str | None], list[str]] = {}
    for each in found:
        subjects = alike.setdefault((each.item, each.a, each.b), [])
        subjects += [each.subject] if each.subject not in subjects[-1:] else []
    return [
        Difference(subject=first_few(subjects, _MAX_NAMED), item=item, a=a, b=b)
        for (item, a, b), subjects in alike.items()
    ]


def _agents_folder(lock: Lock, system: SystemRecord) -> str:
    own = (each for each in lock.experiment["agents"] if each.get("name") == system.name)
    return next((str(agent.get("files") or "") for agent in own), "")


def _files(
    subject: str, folder: str, a: Mapping[str, str], b: Mapping[str, str]
) -> Iterator[Difference]:
    for name in sorted({*a, *b}):
        if a.get(name) != b.get(name):
            one, other = (files[name][:_SHORT] if name in files else None for files in (a, b))
            path = posixpath.normpath(posixpath.join(folder, name))
            yield Difference(subject=subject, item=name, a=one, b=other, file=path)


def _differing(subject: str, a: Mapping[str, Any], b: Mapping[str, Any]) -> Iterator[Difference]:
    one, other = dict(_flat(a)), dict(_flat(b))
    for name in one | other:
        if (values := (one.get(name), other.get(name)))[0] != values[1]:
            most = _SHORT + 1 if name in _DIGESTS else 300
            was, now = (None if v is None else shorten(in_words(v), most) for v in values)
            yield Difference(subject=subject, item=_DIGESTS.get(name, name), a=was, b=now)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, list(value) if isinstance(value, tuple) else value
