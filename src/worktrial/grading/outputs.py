"""Reads one file of a submission, or says why it earns nothing."""

from difflib import get_close_matches

from worktrial.core.errors import first_few
from worktrial.core.task import Submission
from worktrial.core.text import NotText, decode
from worktrial.core.units import format_size

# What Windows programs save in Western locales. Checks fall back on it where UTF-8 fails.
LEGACY_ENCODING = "cp1252"


class BadOutput(Exception):
    """The message is the reason for a score of 0."""


def read_output(submission: Submission, name: str, most_bytes: int) -> str:
    entry = next((entry for entry in submission.files.entries if entry.path == name), None)
    if entry is None:
        raise BadOutput(why_absent(submission, name))
    if entry.is_folder:
        raise BadOutput(f"output/{name} is a folder, not a file")
    if entry.size > most_bytes:
        raise BadOutput(
            f"output/{name} is {format_size(entry.size)}, "
            f"and this check reads at most {format_size(most_bytes)}"
        )
    try:
        return decode(entry.source.read_bytes(), fallback=LEGACY_ENCODING)
    except NotText as error:
        raise BadOutput(f"output/{name} {error}") from None


def why_absent(submission: Submission, name: str) -> str:
    for path, why in submission.left_out.items():
        if path in (".", name) or name.startswith(path + "/"):
            return f"output/{'' if path == '.' else path} {why}"
    there = [entry.path for entry in submission.files.entries if not entry.is_folder]
    if near := get_close_matches(name, there[:1000], n=1):
        return f"output/{name} is missing (there is an output/{near[0]})"
    return f"output/{name} is missing (output/ holds {first_few(there) or 'nothing'})"
