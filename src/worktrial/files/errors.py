"""Why a file cannot be read."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.text import shown


class BadFile(ValueError):
    """The file's own fault. The message completes a sentence that starts with its name."""


class CannotRead(Exception):
    """Our fault, such as a missing program: the file may be right, so it gets no score.

    The message completes a sentence that starts with the file's name, and says the mend.
    """


@contextlib.contextmanager
def as_input_error(file: Path | str) -> Iterator[None]:
    """What would earn an output a 0 is, in a user's own file, the user's to mend."""
    name = shown(file) if isinstance(file, Path) else file
    try:
        yield
    except (BadFile, CannotRead) as error:
        raise InputError(f"{name}: {error}.") from None
    except RecursionError:
        raise InputError(f"{name}: is nested too deeply.") from None
