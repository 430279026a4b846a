"""Finds the names that tell who made a piece of work, however they are spelt."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from worktrial.core.plan import SystemRecord

HIDDEN = "[hidden]"
_SHORTEST = 3  # Letters and digits. A shorter name is also a cell's address, or a unit.


def _listed(text: str) -> tuple[str, ...]:
    return tuple(re.split(r",\s*", text))


# Hidden in every run, as a command or a service does not say what is behind it.
_MAKERS = _listed(
    "Claude, Anthropic, OpenAI, ChatGPT, GPT, Codex, Gemini, DeepMind, DeepSeek, Qwen, Mixtral, "
    "Codestral, Devstral, Mistral AI, Meta AI, Moonshot AI, xAI, GitHub Copilot, OpenCode, "
    "OpenHands, SWE-agent, mini-swe-agent"
)
# Also words or people. They are hidden with a version after them, or as the author.
_AMBIGUOUS = _listed("Sonnet, Opus, Haiku, Gemma, Llama, Mistral, Grok, Kimi, GLM, o1, o3, o4")
# These are hidden only before a model's name, or as the author.
_VENDORS = _listed("Google, Meta, Alibaba, Moonshot, Copilot, Cursor, Aider")
_EDITIONS = _listed(
    "code, cli, sonnet, opus, haiku, pro, flash, lite, ultra, mini, nano, max, turbo, instruct, "
    "coder, preview, latest, thinking, oss, ai, pbc, o1, o3, o4"
)
# A system may go by one of these, and yet the word tells nothing.
_ORDINARY = _listed(
    "a2a, acp, agent, assistant, base, baseline, builtin, candidate, chat, command, control, "
    "current, default, large, local, main, medium, mine, model, new, old, one, other, python, "
    "http, small, system, test, text, the, two"
)

_LOOKALIKES = dict(
    zip(
        "авеікмнорстухѕјԁԛԝһӏαβεζηικμνορτυχϲıɡɑ",
        "abeikmhopctyxsjdqwhlabezhikmnoptyxciga",
        strict=True,
    )
)
_UNSEEN = "\u200b"  # What every character that takes no room is read as.
_TAG = r"</?(?:a|b|i|u|em|strong|code|t?span|w?br)\b[^<>]{0,200}>"
_BREAK = r"[ \t]{0,8}\r?\n[ \t]{0,40}"
_GAP = rf"(?:[-_ {_UNSEEN}*]|\.(?!\s)|&\w{{3,6}};|&#\w{{2,5}};|%20|\\u\w{{4}}|{_TAG})"
_IN_LINE = rf"{_GAP}{{0,4}}+"
_BETWEEN = rf"(?:{_BREAK}|{_GAP}|[/:@\t]|\\n){{0,4}}+"  # The words of a name.
_INSIDE = rf"(?:{_UNSEEN}|-?\r?\n|[-_.]|\*{{1,2}}|&shy;|{_TAG}){{0,2}}+"  # One of its words.
_LETTER = "0-9A-Za-z\u00c0-\u052f"  # Not those of scripts that put no space around a name.
_HUMP = "(?-i:(?<=[a-z])(?=[A-Z]))"
_START = rf"(?:(?<![{_LETTER}])|{_HUMP}|(?<=\\[nt])|(?<=%20))"
_END = rf"(?:(?![{_LETTER}])|{_HUMP})"
_JOINED = r"[-_.@]?(?:20\d\d-?\d\d-?\d\d|[vrk]?\d{1,2}(?:[.:]\d{1,2})*[a-z]?|\d{3}b)"
# After a space, a number is more often the work's own: a price, a date or a count. So there it is
# only a short version or a size, and never after a company's name.
_SPACED = (
    rf"(?<!ai)(?<!anthropic)(?<!deepmind)(?:{_IN_LINE}\d{{1,3}}b|"
    rf"(?<!\d)(?:{_IN_LINE}[vrk]?\d(?:\.\d)?[a-z]?|{_BREAK}\d\.\d))"
)
_VERSION = rf"(?:{_JOINED}|{_SPACED})(?![,.]?\d|%)"
_SITE = r"(?:\.(?:ai|com|google|dev)\b(?:/[\w/.-]{0,80}\w)?)?"
_CREDITS = (
    r"(?:(?:co-?)?authored|auto-?generated|generated|created|made|written|prepared|produced|"
    r"drafted|built|powered|assisted|signed)[ -](?:with|by|using)|author"
)
_BEFORE_AUTHOR = re.compile(
    rf"(?i)\b(?:{_CREDITS}|(?:trained|developed) by|I am|I'm|model:)[:\s*\[]{{0,4}}\Z"
)
_AUTHOR = r"\[?\x01++\]?+(?: ?[(<][\w:/@.-]{0,40}\x01[\x01\w/.-]{0,80}[)>])?+"  # With its link.
_ROBOT = r"(?:🤖|\ud83e\udd16)"  # PDFium gives it as two halves.
_CREDIT = re.compile(
    rf"(?i)(?<![\w,])(?<![\w,] )(?:{_ROBOT} ?)?([*_]{{0,2}})(?:{_CREDITS}):?\s{{1,2}}"
    rf"{_AUTHOR}(?:,? {_AUTHOR}){{0,3}}+(?:\.\1(?!\w)|\1(?!,? ?[\w'(]|\.\w))"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{76,}")


class Span(NamedTuple):
    start: int
    end: int
    is_credit: bool = False  # Such as "Generated with X". Even its mark would tell, so it has none.


@dataclass(frozen=True)
class Names:
    """Of all the systems, so that what is hidden does not tell which one wrote it."""

    systems: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()  # Those that the task is about. Only an author's is hidden.

    @classmethod
    def of(cls, systems: Iterable[SystemRecord]) -> "Names":
        own, models = set[str](), set[str]()
        for system in systems:
            own |= {system.name.partition("#")[0], system.harness}
            models |= {*filter(None, [system.model]), *system.side_models}
        return cls(tuple(sorted(own)), tuple(sorted(models)))

    def for_task(self, instructions: Iterable[str]) -> "Names":
        """A name that every system was told tells nothing, and the work may be about it."""
        told = [
            {plain(text[span.start : span.end]) for span in self.spans(text)}
            for text in instructions
        ]
        return replace(self, topics=tuple(sorted(set.intersection(*told) if told else ())))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return _pattern(self.systems, self.models)

    def spans(self, text: str, credits: bool = False) -> list[Span]:
        """With `credits`, a phrase that only credits a name is one span."""
        folded = _BASE64.sub(lambda run: "\0" * len(run[0]), _folded(text))
        found = [
            Span(*match.span())
            for match in self._pattern.finditer(folded)
            if not (match["ambiguous"] or plain(match[0]) in self.topics)
            or _BEFORE_AUTHOR.search(folded, max(match.start() - 30, 0), match.start())
        ]
        if not (credits and found):
            return found
        marked = list(folded)
        for start, end, _ in found:
            marked[start:end] = "\x01" * (end - start)
        phrases = [Span(*match.span(), True) for match in _CREDIT.finditer("".join(marked))]
        for start, end, _ in phrases:
            marked[start:end] = " " * (end - start)
        return sorted([*phrases, *(span for span in found if marked[span.start] == "\x01")])

    def hide(self, text: str) -> str:
        """Lines, tags and emphasis stay, so that a table, a diff or a page keeps its shape."""
        parts, at = [], 0
        for start, end, is_credit in self.spans(text, credits=True):
            kept = re.findall(rf"\r?\n|{_TAG}" + r"|\*" * (not is_credit), text[start:end])
            parts += [text[at:start], "" if is_credit else HIDDEN, *kept]
            at = end
        return "".join([*parts, text[at:]])

    def are_in(self, data: bytes) -> bool:
        """Among the strings of a binary file. Chance makes short ones, so those do not count."""
        strings = re.findall(rb"[ -~]{6,}", data.replace(b"\0\0", b"\n").replace(b"\0", b""))
        text = b" | ".join(strings).decode()
        return any(span.end - span.start >= 5 for span in self.spans(text))


def plain(name: str) -> str:
    """The same for every spelling."""
    return "".join(_words(name))


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _folded(name).replace(_UNSEEN, ""))
    return re.findall(r"\d+|[^\W\d_]+", spaced.lower())


def _folded(text: str) -> str:
    """With look-alikes as plain letters, spaces and hyphens, each in its place."""
    return text if text.isascii() else re.sub(r"[^\0-\x7f]", lambda one: _fold(one[0]), text)


@cache
def _fold(letter: str) -> str:
    kind = unicodedata.category(letter)
    if kind in ("Cf", "Mn"):
        return _UNSEEN
    if kind in ("Pd", "Pc") or letter in "\u2212\u2043·∙⋅•・":
        return "-"
    base, *rest = list(unicodedata.normalize("NFKD", letter))
    if not all(map(unicodedata.combining, rest)):
        return letter
    alike = _LOOKALIKES.get(base.lower(), base)
    return alike.upper() if base.isupper() and alike.isascii() else alike


def _spelt(name: str) -> str:
    if len(plain(name)) < _SHORTEST:
        return f"(?-i:{re.escape(name)})" if name.isalnum() else re.escape(name)
    return _BETWEEN.join((_INSIDE if word.isalpha() else "").join(word) for word in _words(name))


def _either(names: Iterable[str]) -> str:
    """The longest first. The lookahead spares most words a try at each name."""
    ordered = sorted(set(names), key=lambda name: (-len(plain(name)), name))
    firsts = re.escape("".join({plain(name)[0] for name in ordered}))
    return f"(?=[{firsts}])(?:{'|'.join(map(_spelt, ordered))})" if ordered else "(?!)"


def _can_tell(name: str) -> bool:
    return any(map(str.isalpha, name)) and plain(name) not in _ORDINARY


@cache
def _pattern(systems: tuple[str, ...], models: tuple[str, ...]) -> re.Pattern[str]:
    products, ambiguous, vendors = set(_MAKERS), set(_AMBIGUOUS), set(_VENDORS)
    for model in models:
        *hosts, own = model.split("/")
        family = re.split(r"[^A-Za-z]", own)[0]
        undated = re.sub(r"[-@_](20\d\d-?\d\d-?\d\d|latest)\b.*", "", own)
        products |= {name for name in (model, own, undated) if name[1:]}
        products |= {name for name in _AMBIGUOUS if name.lower() in _words(own)}
        if len(family) >= _SHORTEST:
            (products if family[_SHORTEST:] else ambiguous).add(family)
        vendors |= {name for name in hosts if len(name) >= _SHORTEST}
    vendors |= {name for name in systems if len(name) == _SHORTEST - 1}
    telling = [name for name in systems if len(name) >= _SHORTEST and _can_tell(name)]
    compounds = _either(name for name in telling if _words(name)[1:])  # No word is their plural.
    own_names = rf"(?:{_either(telling)}(?:v?\d{{1,4}})?|{compounds}s)"
    product, word, vendor = (
        _either(filter(_can_tell, names)) for names in (products, ambiguous, vendors)
    )
    editions = "|".join(_EDITIONS)
    more = rf"(?:{_VERSION}|(?:{_BREAK}|{_IN_LINE})(?:{editions})|[-_ /:]?{product})"
    # "Llama 3.1" and "Opus-4" are models, but "Sonnet 18" is a poem.
    versioned = rf"{word}(?=[-_]?\d|{_GAP}[1-9](?![\d,])|[-_](?:{editions}){_END}){more}"
    named = rf"(?:{vendor}[-_ /.])?(?:{product}|{versioned})"
    whole = rf"(?:{own_names}{_END}(?!{more}{_END})|{named}{_SITE}{more}{{0,8}}s?|{own_names})"
    return re.compile(rf"(?i){_START}(?=\w)(?:{whole}|(?P<ambiguous>{word}|{vendor})){_END}")
