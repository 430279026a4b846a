"""Puts back the input that an agent changed, except what its prompt asks it to edit."""

import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from worktrial.contrib.ale.variant import Variant
from worktrial.plugins import Tree

# In a submission whose input the agent changed: a folder of ours, with input/ for the originals,
# and a JSON list of the files that were added.
ORIGINALS = ".worktrial"
ADDED_INPUT = f"{ORIGINALS}/added.json"
_SENTENCE_END = re.compile(r"[.!?;]\s+|\n")
_EDITS = {
    *("edit", "editable", "modify", "change", "update", "fix", "repair", "patch", "rewrite"),
    *("overwrite", "refactor", "tune", "implement", "append", "debug"),
}
_EDITS_IF_FIRST = {"correct", "complete", "clean", "sort", "fill", "finish"}
_NEGATIONS = {"not", "never", "don't", "without", "unchanged"}
_SOURCES = {"from", "using", "with", "against", "per", "by", "according", "described", "based"}
_WRITES_TO = re.compile(r"\b(write|save|add|put)\b.* (to|into|over)$")
_EDITS_IT = re.compile(r"\b(edit|modify|fix|repair|update|correct) (it|them|th(e|is|at) file)\b")
_IN_PLACE = re.compile(r"\bin[- ]place\b")


def add_originals(original: Tree, submission: Path) -> None:
    folder = submission / "input"
    left = Tree.scan(folder, max_entries=sys.maxsize).by_path() if folder.is_dir() else {}
    given = original.by_path()
    for path, entry in given.items():
        if path not in left or (left[path].size, left[path].sha256) != (entry.size, entry.sha256):
            kept = submission / ORIGINALS / "input" / path
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(entry.source, kept)
    if added := sorted(left.keys() - given.keys()):
        (submission / ORIGINALS).mkdir(exist_ok=True)
        (submission / ADDED_INPUT).write_text(json.dumps(added))


def without_originals(sealed: Tree) -> Tree:
    entries = (entry for entry in sealed.entries if entry.path.partition("/")[0] != ORIGINALS)
    return replace(sealed, entries=tuple(entries))


def with_input_restored(sealed: Tree, variant: Variant) -> tuple[Tree, list[str]]:
    """Also returns the paths that this puts back or removes."""
    originals, listed = sealed.under(ORIGINALS).under("input").by_path("input/"), []
    if entry := sealed.find(ADDED_INPUT):
        listed = [f"input/{path}" for path in json.loads(entry.source.read_bytes())]
    left = without_originals(sealed)
    editable = editable_paths(variant, [*originals, *listed])
    if not editable and all(entry.path.startswith("input/") for entry in left.files()):
        return left, []  # It handed in nothing else, so its work can only be there.
    restored = {path: e for path, e in originals.items() if not _is_within(path, editable)}
    # Work that is done in the input may need new files beside it.
    removed = set() if editable else set(listed)
    folders = {path[: slash.start()] for path in restored for slash in re.finditer("/", path)}
    gone = removed | restored.keys()
    entries = {e.path: e for e in left.entries if not _is_within(e.path, gone)}
    entries |= {path: replace(entry, path=path) for path, entry in restored.items()}
    entries |= {e.path: e for e in sealed.under(ORIGINALS).entries if e.path in folders}
    ordered = sorted(entries.values(), key=lambda entry: entry.path.split("/"))
    return replace(left, entries=tuple(ordered)), sorted(gone)


def _is_within(path: str, places: set[str]) -> bool:
    return any(path[: end.start()] in places for end in re.finditer("/|$", path))


def editable_paths(variant: Variant, changed: list[str]) -> set[str]:
    """ALE's format has no key for them, so they are read from the prompt.

    It may give one of the `changed` files by its name alone.
    """
    prompt = variant.description.replace(variant.task_dir, "").replace("\\", "/")
    by_name = {path.rpartition("/")[2]: path for path in changed if "." in path}
    editable: set[str] = set()
    last: list[str] = []
    for sentence in _SENTENCE_END.split(prompt):
        words = [word.strip("`'\"*()[],:./-") for word in sentence.split()]
        words = [by_name.get(word, word) for word in words if word and not word.isdigit()]
        at = [i for i, word in enumerate(words) if _is_within(word, {"input"})]
        # The bare word is a path only where it is written as one.
        at = [i for i in at if words[i] != "input" or re.search(r"/input|input/", sentence)]
        plain = [word.casefold() for word in words]
        named, text = [words[i] for i in at], " ".join(plain)
        last = named or last
        editable.update(words[i] for i in at if _asks_to_edit(plain[:i]))
        if _NEGATIONS.isdisjoint(plain) and (_IN_PLACE.search(text) or _EDITS_IT.search(text)):
            editable.update(last[:1])
    return editable


def _asks_to_edit(before: list[str]) -> bool:
    """Whether the words before a path in its sentence make it the thing to change."""
    if not _NEGATIONS.isdisjoint(before):
        return False
    verbs = [i for i, w in enumerate(before) if w in _EDITS or (i == 0 and w in _EDITS_IF_FIRST)]
    between = before[verbs[-1] + 1 :] if verbs else []
    # "Fix a and b" names two, but in "fix a to match b" the second is only read.
    paths = [i for i, word in enumerate(between) if "/" in word]
    is_listed = not paths or all("/" in w or w in ("and", "or") for w in between[paths[0] :])
    is_object = bool(verbs) and is_listed and _SOURCES.isdisjoint(between)
    return is_object or bool(_WRITES_TO.search(" ".join(before[-6:])))
