"""Finds the past changes to a repository that could be tasks."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from worktrial.contrib.projects.git import Blob, Trees, git, split, word
from worktrial.contrib.projects.protected import Protected, is_test

NOT_CODE = re.compile(
    r"(?i)^(?:docs?|examples?|benchmarks?)/|(?:^|/)(?:\.|(?:changelog|changes|authors|news)$)"
    r"|\.(?:md|rst|txt|lock|toml|cfg)$|-lock\.\w+$"
)
_DATA = re.compile(r"\.(json|jsonl|ya?ml|[ct]sv|txt|xml|sql|html|png|jpe?g|pdf|xlsx|zip|gz|bin)$")
_PAGE = 500  # Commits that are read at a time, since a history may have a million.


@dataclass(frozen=True)
class Change:
    """A commit, or a merge with all that it brought in."""

    repository: Path
    commit: str
    parent: str  # The first. The task starts here.
    date: str  # Of the commit, as YYYY-MM-DD.
    messages: Sequence[str]  # Its own first. For a merge, then those it brought in, oldest first.
    source_files: Sequence[str]
    test_files: Sequence[str]  # With their configuration.
    fix: str  # The diff of `source_files`.
    tests: str  # The diff of `test_files`.


class Candidate(NamedTuple):
    commit: str
    parent: str
    date: str
    changes: Mapping[str, Blob | None]


def candidates_in(
    repository: Path, head: str, trees: Trees, protected: Protected
) -> Iterator[Candidate]:
    """Those that change source and tests, newest first. A merge stands for its own commits."""
    ask = "log", "--first-parent", "--no-show-signature", "--format=%H %cs %P"
    while head:
        rows = word(git(repository, *ask, f"--max-count={_PAGE}", head, "--")).split("\n")
        for row in rows:
            commit, date, head, *_ = *row.split(), ""
            changes = trees.changes(head, commit) if head else {}
            has_source = any(not (path in protected or NOT_CODE.search(path)) for path in changes)
            tests = (path for path, blob in changes.items() if blob and path in protected)
            if has_source and any(is_test(path) or protected.is_added(path) for path in tests):
                yield Candidate(commit, head, date, changes)


def diffs_of(candidate: Candidate, trees: Trees, protected: Protected) -> tuple[bytes, bytes]:
    """The fix, and the tests with their configuration."""
    base, changes = trees.of_commit(candidate.parent), candidate.changes
    tests = {path: blob for path, blob in changes.items() if path in protected}
    told, old = trees.diff(base, trees.changed(base, tests)), trees.files(base)
    for path in filter(_DATA.search, changes.keys() - old.keys()):
        if os.fsencode(Path(path).name) in told:  # No agent could guess what the tests read there.
            tests[path] = changes[path]
    fix = {path: blob for path, blob in changes.items() if path not in tests}
    return trees.diff(base, trees.changed(base, fix)), trees.diff(base, trees.changed(base, tests))


def change_of(
    repository: Path, candidate: Candidate, protected: Protected, fix: bytes, tests: bytes
) -> Change:
    commit, parent, date, changes = candidate
    ask = "log", "-z", "--topo-order", "--no-show-signature", "--format=%B"
    own, *brought = split(git(repository, *ask, f"{parent}..{commit}", "--"))
    messages = [text.encode(errors="replace").decode() for text in (own, *reversed(brought))]
    source = [path for path in changes if path not in protected]
    others = [path for path in changes if path in protected]
    texts = fix.decode(errors="replace"), tests.decode(errors="replace")
    return Change(repository, commit, parent, date, messages, source, others, *texts)
