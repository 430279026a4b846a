"""Finds the key, which is the bare right answer, in what a question file gives as its answer."""

import re
import shlex
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Literal

from worktrial.contrib.questions.latex import last_box
from worktrial.plugins.files import BadFile, Mark, decimal_mark, fold, is_ambiguous, parse_number
from worktrial.plugins.text import shorten

# How a file names the right choice. With None, each row may give its letter or its text.
Naming = Literal["answer_text", "letter", "index0", "index1"] | None
Answered = tuple[str, Sequence[str]]  # An answer, and its question's choices.

_AFTER_HASHES = re.compile(r"(?<!\S)####[ \t]*([^\s#].*)")
_INDEX = re.compile(r"([0-9]{1,2})(\.0)?")
_LISTED = re.compile(r"^ *\(?([A-Z])[).] +(.*)", re.MULTILINE)


def bare_key(answer: str) -> str:
    """GSM8K ends a worked solution with `#### 18`. MATH puts the key in its last box."""
    if marked := _AFTER_HASHES.search(answer.rpartition("\n")[2]):
        return marked[1]
    box = last_box(answer)
    return answer if box is None else " ".join(box.split())


def accepted(key: str) -> list[str]:
    """AIME has "080 or 081 (both were accepted)"."""
    either = re.fullmatch(r"(\d+) or (\d+) \(both .*\)", key)
    return [either[1], either[2]] if either else [key]


def is_number(key: str, *, in_maths: bool) -> bool:
    """In mathematics 1,3 is a list. Anywhere, (1,2) is a pair and no accountant's -1.2."""
    if key.startswith("(") and (in_maths or ("," in key and "." not in key)):
        return False
    return parse_number(key, "." if in_maths else decimal_mark([key]) or ".") is not None


def without_padding(key: str) -> str:
    """AIME writes 25 as 025."""
    return key.lstrip("0") or "0" if key.isascii() and key.isdigit() else key


def plain_number(text: str, mark: Mark | None) -> str:
    if (number := parse_number(text, decimal_mark([text]) or mark or ".")) is None:
        raise BadFile(f"'{shorten(text, 40)}' should be a number, such as 1181.5")
    if mark is None and "," in text and is_ambiguous(text):
        raise BadFile(f"the comma in {text} could group thousands or mark decimals. Write no comma")
    return f"{number:f}"


def choices_within(text: str, keys: Sequence[str]) -> list[str]:
    """The choices that a question lists itself, as BBH's do, if the keys are their letters."""
    if not keys or not all(re.fullmatch(r"[A-Z]|\([A-Z]\)", key) for key in keys):
        return []
    choices: list[str] = []
    for letter, choice in _LISTED.findall(text):
        if letter == "A":  # Worked examples may come first, so the last list counts.
            choices = []
        if ascii_uppercase.index(letter) == len(choices):
            choices.append(choice.strip())
    is_list = len(choices) > 1 or keys[0].startswith("(")
    return choices if is_list and all(_by_letter(key, choices) for key in keys) else []


def naming_of(answered: Sequence[Answered], column: str, *, hint: Naming) -> Naming:
    """Decided for the whole file, since in one row 2 may be an index and a choice too.

    `hint` is what the columns' names and types suggest. It only breaks a tie.
    """
    numbers = sum(bool(_INDEX.fullmatch(answer)) for answer, _ in answered)
    if numbers * 2 <= len(answered) or (
        numbers < len(answered) and all(_positions(*one, None) for one in answered)
    ):
        are_letters = all(_by_letter(*one) for one in answered)
        return "letter" if are_letters and not all(_by_text(*one) for one in answered) else None
    namings: tuple[Naming, ...] = ("index0", "index1", "answer_text")
    read = {naming: [_positions(*one, naming) for one in answered] for naming in namings}
    fitting = [naming for naming in namings if all(read[naming])]
    if hint in fitting:
        return hint
    if not fitting:  # So that the rows at fault are the ones that are named.
        return max(namings, key=lambda naming: sum(map(bool, read[naming])))
    if all(read[naming] == read[fitting[0]] for naming in fitting):
        return fitting[0]
    could = "count from 0 or from 1"
    if "answer_text" in fitting:
        could = "be the right choice's index or its text"
    flags = " or ".join("--column " + shlex.quote(f"{naming}={column}") for naming in fitting)
    raise BadFile(f"the numbers in '{column}' could {could}. Say which, with {flags}")


def letters_of(answer: str, choices: Sequence[str], naming: Naming) -> list[str]:
    """Several, if the right choice is listed more than once."""
    meant = _positions(answer, choices, naming)
    if len(texts := {choices[position] for position in meant}) > 1:
        either = " or ".join(f"({ascii_uppercase[position]})" for position in sorted(meant))
        raise BadFile(f"the answer '{answer}' could be {either}. Write it as one of those")
    if not meant:
        mend = "Give the right one's letter or text"
        if naming in ("index0", "index1"):
            mend = f"The answers were read as indexes that count from {naming[-1]}"
        raise BadFile(
            f"the answer '{shorten(answer, 40)}' is none of its {len(choices)} choices. {mend}"
        )
    twins = {position for position, text in enumerate(choices) if text and text in texts}
    return [ascii_uppercase[position] for position in (*sorted(meant), *sorted(twins - meant))]


def _positions(answer: str, choices: Sequence[str], naming: Naming) -> set[int]:
    if naming in ("index0", "index1"):
        index = _INDEX.fullmatch(answer)
        return {int(index[1]) - int(naming[-1])} & {*range(len(choices))} if index else set()
    by_text = set() if naming == "letter" else _by_text(answer, choices)
    return by_text if naming == "answer_text" else by_text | _by_letter(answer, choices)


def _by_letter(answer: str, choices: Sequence[str]) -> set[int]:
    letter = answer.strip("()").upper()
    return {at for at, each in enumerate(ascii_uppercase[: len(choices)]) if each == letter}


def _by_text(answer: str, choices: Sequence[str]) -> set[int]:
    same = {position for position, text in enumerate(choices) if text == answer}
    return same or {position for position, text in enumerate(choices) if fold(text) == fold(answer)}
