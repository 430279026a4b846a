"""The two ways in which things go wrong: before a run starts, and within a trial."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Literal

FaultKind = Literal["sandbox", "harness", "model_api", "service", "app", "user", "task", "grader"]


class InputError(Exception):
    """Bad usage or input. Each problem names the file, the place and the mend."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class SettingError(ValueError):
    """A bad setting, raised by code that knows its key but not the file that it came from."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Fault(Exception):
    """A failure that is not the agent's. It leaves a trial missing, never at zero.

    `lasting` means that trying again at once would fail in the same way.
    """

    def __init__(self, kind: FaultKind, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.kind: FaultKind = kind
        self.lasting = lasting

    def copy(self, message: str | None = None) -> "Fault":
        """One exception cannot be raised in many tasks: each would add to its traceback."""
        return Fault(self.kind, str(self) if message is None else message, lasting=self.lasting)


class JudgeRefused(Fault):
    """The judge's server turned a request down, as it does one that is too long."""


class TooLong(JudgeRefused):
    """A shorter request may be taken."""


class ImagesRefused(JudgeRefused):
    """The request may be taken without its images."""


@contextmanager
def as_fault(kind: FaultKind) -> Iterator[None]:
    """The boundary of a phase: whatever goes wrong inside it becomes a fault."""
    try:
        yield
    except (Fault, OSError):
        raise  # An OSError is the host's own trouble, such as a full disk. It stops the run.
    except Exception as error:
        raise Fault(kind, f"{type(error).__name__}: {error}") from error


class Problems:
    """Gathers problems, so that a person sees them all at once and not one per attempt."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, *problems: str) -> None:
        self.found.extend(problem for problem in problems if problem not in self.found)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def raise_if_any(self) -> None:
        if self.found:
            raise InputError(*self.found)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or lists the choices if none is near."""
    by_folded = {choice.casefold(): choice for choice in sorted(choices)}
    if near := get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean '{by_folded[near[0]]}'?"
    if not by_folded:
        return "None is allowed here."
    return f"Choose from: {first_few(list(by_folded.values()), 25)}."


def first_few(items: list[str], most: int = 3, separator: str = ", ") -> str:
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join(items[:most] + rest)
