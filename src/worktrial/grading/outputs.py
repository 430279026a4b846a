"""Finds and reads one file of a submission, or says why it earns nothing."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from worktrial.core.errors import first_few
from worktrial.core.marks import Mark, first_marks
from worktrial.core.records import PASS_MARK
from worktrial.core.task import Submission, Verdict
from worktrial.core.units import MB, format_size
from worktrial.files.errors import BadFile
from worktrial.files.text import decode, encoding_of, read_text

MAX_REFERENCE = 256 * MB  # Of text.
MISTAKES_NAMED = 3
_ENCODING_NAMES = {"UTF-8-SIG": "UTF-8 with a byte order mark", "CP1252": "Windows-1252"}


class BadOutput(Exception):
    """The message is the reason for a score of 0."""


def output_limit(reference_bytes: int) -> int:
    """How large an output may be: enough for the right answer, however it is laid out."""
    return 4 * MB + 16 * reference_bytes


def output_file(submission: Submission, name: str, max_bytes: int = 16 * MB) -> Path:
    entry = submission.files.find(name)
    if entry is None:
        raise BadOutput(why_absent(submission, name))
    if entry.is_folder:
        raise BadOutput(f"output/{name} is a folder, not a file")
    if entry.size > max_bytes:
        raise BadOutput(
            f"output/{name} is {format_size(entry.size)}, "
            f"and this check reads at most {format_size(max_bytes)}"
        )
    return entry.source


def read_output(
    submission: Submission, name: str, max_bytes: int = 16 * MB, form: str | None = None
) -> str:
    """With a `form`, it must be saved in just that one."""
    data = output_file(submission, name, max_bytes).read_bytes()
    if form and (found := form_of(data)) != form:
        raise BadOutput(f"output/{name} is saved as {found}, and must be {form}")
    try:
        return decode(data)
    except BadFile as error:
        raise BadOutput(f"output/{name} {error}") from None


def form_of(data: bytes) -> str:
    """How a text is saved, in words."""
    encoding = "UTF-8" if data.isascii() and b"\0" not in data else encoding_of(data).upper()
    name = _ENCODING_NAMES.get(encoding, encoding)
    return name + (", with Windows line ends" if b"\r" in data else "")


def read_reference(path: Path) -> str:
    return read_text(path, MAX_REFERENCE)


def why_absent(submission: Submission, name: str) -> str:
    for path, why in submission.left_out.items():
        if path in (".", name) or name.startswith(path + "/"):
            return f"output/{'' if path == '.' else path} {why}"
    there = [entry.path for entry in submission.files.files()]
    if near := get_close_matches(name, there[:1000], n=1):
        return f"output/{name} is missing (there is an output/{near[0]})"
    return f"output/{name} is missing (output/ holds {first_few(there) or 'nothing'})"


def marked(verdict: Verdict, marks: Iterable[Mark], total: int | None = None) -> Verdict:
    """With the first of these marks. Without a `total`, they are counted."""
    if verdict.score == 1:
        return verdict
    kept = first_marks(rest := iter(marks))
    more = sum(1 for _ in rest) if total is None else total - len(kept)
    return replace(verdict, marks=kept, more_marks=more)


def tally(right: int, wanted: int, noun: str, mistakes: list[str] | str, extra: int = 0) -> Verdict:
    """The share that is right. Each extra counts against it as a wrong one would."""
    counted = f"{wanted:,} {noun}{'' if wanted == 1 else 's'}"
    if right == wanted and not extra:
        return Verdict(1.0, f"all {counted} right" if right else f"no {noun}s, rightly")
    summary = f"{right:,} of {counted} right" + (f", and {extra:,} too many" if extra else "")
    if not isinstance(mistakes, str):
        mistakes = first_few(mistakes, MISTAKES_NAMED, "; ")
    # One mistake among thousands must not round up to a pass.
    return Verdict(min(right / (wanted + extra), PASS_MARK), f"{summary}: {mistakes}")
