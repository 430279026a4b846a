"""Reads which of a question's choices a statement names."""

import re
from collections.abc import Mapping

from worktrial.contrib.questions.answers.notation import rational, spelling, tidy
from worktrial.contrib.questions.answers.replies import Statement, sentences
from worktrial.contrib.questions.answers.wording import GIVING_UP, NEGATION, wordings

SEVERAL = "several"  # Stands where a letter would.

_FILLER = r"(?i:(?:therefore|thus|then|clearly|(?:most )?likely|probably|either|both|the),? )*"
_NOUN = r"(?i:(?:option|choice|letter|answer)s? )"
_FIRST = re.compile(
    rf"[-.:>}}\s]*{_FILLER}(?:{_NOUN}?[(\[{{] ?(?P<a>[A-Za-z]) ?[)\]}}]|{_NOUN}(?P<b>[A-Z])\b"
    r"|(?P<c>[A-Za-z])(?=\)|[.:] |$)|(?P<d>[A-Z])(?=[,;/}]|\.(?![A-Za-z]\.)| [^\w\s]|\u2014"
    r"| (?:or|and|because|since|as|is|which|for|here|in|[A-Z])\b)|(?P<e>[A-Z])(?= ))[)\s.:\u2014-]*"
)
_ANOTHER = re.compile(
    r"(?:^[,;\s]*|(?:\b(?:or|and)|^[/&])\W*(?:(?:maybe|possibly|perhaps|also),? )?)"
    rf"{_NOUN}?(?:\( ?([A-Z]) ?\)|([A-Z])(?=[).,]|$| (?:or|and)\b))"
    r"(?!.{0,40}\b(?:wrong|incorrect|false|not)\b)"
    r"(?!\)?(?: and \(?[A-Z]\)?)? (?:are|were) (?!also|both|correct|right|equally|possible|the))"
)
_NAMED = re.compile(
    rf"(?<!\w)\( ?([A-Z]) ?\)|{_NOUN}([A-Z])\b"
    r"|(?:\b(?:is|be|as|choose|pick|select|think|with|or)|:|'s) ([A-Z])(?=[).,]|$| or\b)"
)
_RULED_OUT = re.compile(r"eliminat|rul(?:es?|ed|ing) out|distractor|discard", re.IGNORECASE)
_LISTED = re.compile(r"^\(?([A-Z])[).] (.+)", re.MULTILINE)


def listed_in(question: str) -> dict[str, str]:
    """The choices that a question has in its own text, as BBH's do."""
    return dict(_LISTED.findall(question))


def read_choice(statement: Statement, choices: Mapping[str, str]) -> str | None:
    """A letter, `SEVERAL`, or None if it names no choice."""
    text = tidy(statement.text)
    if (bare := text.strip("()[]<> ").upper()) in choices:
        return bare
    if whole := _by_text(text, choices):
        return whole
    if statement.kind == "sentence" and _RULED_OUT.search(text):
        return None
    if (first := _FIRST.match(text)) and (letter := first[first.lastgroup or 0].upper()) in choices:
        rest, own = text[first.end() :], spelling(choices[letter])
        is_word = first["e"] and not (own and spelling(rest).startswith(own))  # "A town", "I do"
        is_denied = re.match(r"is (?:not|incorrect|wrong|false)\b", rest)
        if not is_word and not is_denied and not (letter == "I" and GIVING_UP.search(rest[:40])):
            return SEVERAL if _names_another(rest, letter, choices) else letter
    if statement.kind == "aside":
        return None
    for wording in wordings(statement):
        if part := _by_text(wording, choices):
            return part
    text = sentences(text)[0]
    found = list(_NAMED.finditer(text))
    named = {match[match.lastindex or 0] for match in found} & set(choices)
    if not named or NEGATION.search(text, 0, found[0].start()):
        return None
    if re.search(r"\b(?:is|are) (?:not|incorrect|wrong)\b", text[found[0].end() :][:20]):
        return None
    if len(named) > 1:
        return SEVERAL if statement.kind == "mark" else None
    letter = named.pop()
    beside = _by_text(text[: found[0].start()], choices)
    return letter if beside in (None, letter) else SEVERAL


def _by_text(text: str, choices: Mapping[str, str]) -> str | None:
    """Letter case counts only where it tells two choices apart, as with CO and Co."""
    for form in (tidy, spelling, lambda one: rational(tidy(one))):
        if (said := form(text)) in (None, ""):
            continue
        if alike := [letter for letter, one in choices.items() if form(one) == said]:
            return alike[0] if len(alike) == 1 else None
    return None


def _names_another(rest: str, letter: str, choices: Mapping[str, str]) -> bool:
    if not rest or spelling(rest).strip("()") == spelling(choices[letter]).strip("()"):
        return False
    if (own := tidy(choices[letter])) and rest.lower().startswith(own.lower()):
        rest = rest[len(own) :].lstrip(".")
    rest = sentences(rest)[0]
    others = {found[1] or found[2] for found in _ANOTHER.finditer(rest)} & set(choices)
    others.add(_by_text(re.sub(r"^\W*or\b", "", rest).strip("() "), choices) or letter)
    return bool(others - {letter})
