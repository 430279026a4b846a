"""Finds the images that a Dockerfile starts from, and puts others in their places."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_FROM = r"\s*FROM\s+(?:--platform=(\S+)\s+)?(\S+)(?:\s+AS\s+(\S+))?\s*"
_COPY = r"\s*COPY\s(?:.*\s)?--from=(?!\d+\s)(\S+)\s.*"  # A number is a stage's.


class Base(NamedTuple):
    name: str
    platform: str | None
    written: str  # With its variables.


def bases_in(dockerfile: str, arguments: Mapping[str, str]) -> list[Base]:
    """Those that it copies from too. One that only a builder can name is left out."""
    known: dict[str, str] = {}
    stages, bases, begun = {"scratch"}, [], False

    def expand(text: str) -> str:
        return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: known.get(m[1] or m[2], m[0]), text)

    dockerfile = re.sub(r"\\[ \t]*\n", " ", dockerfile)
    # The lines of a here-document, such as Python's `from x import y`, are no instructions.
    dockerfile = re.sub(r"(?ms)<<-?[\"']?(\w+)[\"']?.*?^\s*\1$", "", dockerfile)
    for line in dockerfile.splitlines():
        if not begun and (found := re.fullmatch(r"(?i)\s*ARG\s+(\w+)(?:=(\S*))?\s*", line)):
            known[found[1]] = arguments.get(found[1], expand(found[2] or "").strip("\"'"))
        elif found := re.fullmatch(_FROM, line, re.IGNORECASE):
            begun, platform, name = True, expand(found[1] or ""), expand(found[2])
            if name.lower() not in stages:
                bases.append(Base(name, None if "$" in platform else platform or None, found[2]))
            stages.add((found[3] or "").lower())
        elif (found := re.fullmatch(_COPY, line, re.IGNORECASE)) and found[1].lower() not in stages:
            bases.append(Base(found[1], None, found[1]))
    return [base for base in bases if re.fullmatch(r"\w[\w.:/@-]*", base.name)]


def with_bases(dockerfile: str, replaced: Mapping[str, str]) -> str:
    """`replaced` is by how each is written."""
    gap = r"(?:[ \t]|\\[ \t]*\n)+"
    before = rf"(?im)(^[ \t]*FROM{gap}(?:--platform=\S+{gap})?|\s--from=)(\S+)"
    return re.sub(before, lambda found: found[1] + replaced.get(found[2], found[2]), dockerfile)
