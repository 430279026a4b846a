"""What `task check` can find wrong with a task."""

from typing import Literal

from worktrial.core.records import Record

Kind = Literal[
    "load",
    "solution",
    "nothing",
    "copy",
    "shortcut",
    "unrun",
    "wrong",
    "damage",
    "crash",
    "reformatting",
    "unrepeatable",
    "leak",
    "unstated",
    "seeds",
]


class Flaw(Record):
    kind: Kind
    subject: str = ""  # With the kind, what makes it the same flaw under another seed.
    problem: str
    mend: str
