"""The little of LaTeX that both the readers of questions and their grader need."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# A box's opening, an escaped character such as \{, or a brace.
_TOKEN = re.compile(r"(?P<box>\\(?:boxed|fbox|framebox)\s*\{)|\\.|[{}]", re.DOTALL)
_WITHOUT_BRACES = re.compile(r"\\boxed +([^\s${}]+)")  # MATH has "$\boxed 9$".
# After a bare "or" may come the same value in another form.
_IN_A_LIST = re.compile(r"[ $]*(?:,|[.,]?[ $]*(?:and|or(?=[ $]*[a-z] ?=)))[ $]*(?:[a-z] ?= ?)?")


class Box(NamedTuple):
    start: int
    end: int
    content: str


def boxes(text: str) -> list[Box]:
    """Each closed `\\boxed{}`, in order. Of a box inside another, only the inner one is listed."""
    bare = (Box(*found.span(), found[1]) for found in _WITHOUT_BRACES.finditer(text))
    return sorted([*_braced(text), *bare])


def last_box(text: str) -> str | None:
    """The content of the last `\\boxed{}`, if any, and of those that are listed with it."""
    found = boxes(text)
    listed = found[-1:]
    for box in reversed(found[:-1]):
        if not _IN_A_LIST.fullmatch(text, box.end, listed[0].start):
            break
        listed.insert(0, box)
    return ", ".join(dict.fromkeys(box.content for box in listed)) if listed else None


def _braced(text: str) -> Iterator[Box]:
    box, depth = None, 0
    for token in _TOKEN.finditer(text):
        if token["box"]:
            box, depth = token, 0
        depth += token[0] == "{" or bool(token["box"])
        depth -= token[0] == "}"
        if box and not depth:
            yield Box(box.start(), token.end(), text[box.end() : token.start()].strip())
            box = None
