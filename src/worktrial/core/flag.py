"""A flag that a plugin adds to worktrial's own commands. It imports nothing heavy."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

# The values given for plugins' flags, by each flag's name. One that was not given is absent.
Flags = Mapping[str, Sequence[str]]
NO_FLAGS: Flags = MappingProxyType({})


class Flag(NamedTuple):
    """What a `worktrial.flags` entry point names. The entry point's name is the flag's."""

    commands: Sequence[str]  # Such as "run" or "task check".
    metavar: str
    help: str
