"""Reads an answer in words out of a statement."""

import re

from worktrial.contrib.questions.answers.notation import tidy
from worktrial.contrib.questions.answers.replies import Statement, sentences

NEGATION = re.compile(r"\b(?:not|never|neither|cannot|none|false that|except)\b|n't", re.IGNORECASE)
VERDICTS = ("yes", "no", "true", "false", "valid", "invalid")
GIVING_UP = re.compile(r"\b(?:cannot|can't|unable to|(?:do not|don't) know|not sure)\b", re.I)

_ABOUT_THE_ANSWER = re.compile(r"(?:not|correct|right|clear|helpful|based|consistent|because)\b")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_HEDGE = re.compile(r"\b(?:or|maybe|possibly|perhaps|alternatively)\b", re.IGNORECASE)
_REASON = re.compile(
    r",? (?:because|since|which)\b|, as\b|(?: \((?=[^()]*\)$)| ?\u2014 ?| - )(?=[A-Za-z]{2}|a )"
)
_VERDICT = re.compile(rf"({'|'.join(VERDICTS)})[,.!;:](?! *(?:{'|'.join(VERDICTS)})$)", re.I)
_WORD = re.compile(r"\w+")
_FILLERS = set(
    _WORD.findall("a an the is are was were has have of in on at by located called known as")
)
_IS = re.compile(r"\b(?:is|are|was|were|be)\b:? |'s |(?<=[a-z]): ")


def wordings(statement: Statement, question: str = "") -> list[str]:
    """The whole statement, and then each part that it offers as the answer by itself."""
    whole = tidy(statement.text)
    first = tidy(sentences(whole)[0])
    if _HEDGE.search(first) or _HEDGE.match(whole[len(first) :].lstrip(". ")):
        return [whole, *_VERDICT.findall(first[:8] if len(first.split()) > 6 else "")]
    claim = _REASON.split(first)[0]
    parts = [first, claim]
    if verdict := _VERDICT.match(first):
        parts.append(verdict[1])
    elif not NEGATION.search(claim.rpartition(" ")[0]):
        bold = _BOLD.findall(sentences(statement.text)[0])
        parts += bold if len(bold) == 1 and " and " not in claim else []
        parts += [_IS.split(claim)[-1], *_news_in(claim, question)]
    return list(dict.fromkeys([whole, *map(tidy, parts)]))


def _news_in(claim: str, question: str) -> list[str]:
    """If a sentence only repeats the question but for one stretch of words, that stretch."""
    asked = set(_WORD.findall(question.lower()))
    words = claim.split()
    is_old = [set(_WORD.findall(word.lower())) <= asked | _FILLERS for word in words]
    new = [number for number, old in enumerate(is_old) if not old]
    repeats = (asked - _FILLERS) & set(_WORD.findall(claim.lower()))
    return [" ".join(words[new[0] : new[-1] + 1])] if new and repeats else []


def is_an_answer(statement: Statement, key: str) -> bool:
    """Whether words that are not the key are a wrong answer, or only talk."""
    if statement.kind == "mark":
        return not GIVING_UP.search(statement.text)
    parts = wordings(statement)
    if key.lower() in VERDICTS:
        return any(part.lower() in VERDICTS for part in parts)
    if statement.kind == "aside" or GIVING_UP.search(statement.text):
        return False
    if statement.kind == "phrase":
        return not _ABOUT_THE_ANSWER.match(parts[0])
    return len(parts) > 1 or len(parts[0].split()) <= len(key.split()) + 3


def unwrapped(text: str) -> str:
    """As it was written, but for emphasis and a full stop around it."""
    return text.removesuffix(".").strip("*` ").removesuffix(".")
