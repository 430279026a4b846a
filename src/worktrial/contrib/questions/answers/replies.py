"""Finds the places where a reply states its answer. It never sees the key."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from worktrial.contrib.questions.latex import Box, boxes

MAX_ANSWER = 2000  # Characters.
_MAX_STATEMENTS = 50  # A model that loops can write thousands.

_THINK = r"(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad)"
_THINK_TAG = re.compile(
    rf"(?P<opens>[<◁]{_THINK}[>▷]|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis)"
    rf"|[<◁]/{_THINK}[>▷]|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>",
    re.IGNORECASE,
)
_BOX_TOKENS = re.compile(r"<\|begin_of_box\|>([^<]*)<\|end_of_box\|>")
_MARKUP = re.compile(
    r"<[|\uff5c][\w▁]{1,30}[|\uff5c]>|</s>|<end_of_turn>|\[end of text\]|∎|\\blacksquare"
    r"|</(?:b|i|p|em|strong|final)>|<(?:b|p|em|strong|final|br ?/?)>(?![ .]*$)|<br ?/?>"
)
_NEXT_QUESTION = re.compile(r"\n(?:Question|Q|Problem) ?:")
_LEAD = re.compile(
    r"""
      (?P<tag> <(?:final_)?answer> )
    | (?P<json> ["'](?:final_)?answer["']\ ?:\ ? )
    | (?P<mark> (?:(?<!["\u201c])(?-i:ANSWER)|\bfinal\ answer|答案)[*_}]{0,2}\ ?[:\uff1a]
              | ^[#*_ ]{0,8}final\ answer[*_ ]{0,4}$
              | (?<!\#)\#{4}(?=\ ?[-$]{0,2}[\d.,/]{1,30}\ *$) )
    | (?P<label> ^[-#>*_ ]{0,8}(?:correct\ )?answer[*_ ]{0,4}(?::|$|(?<=\ )[-\u2013\u2014]\ ) )
    | (?P<phrase> \banswer[*_]{0,2}\ ?[:=] | 答案[是为]
                | \b(?:answer|(?:correct|best|right|closest)\ (?:option|choice))
                  (?:\ to\ [^\n.:]{1,80}?)?[*_]{0,2}\ (?:here\ )?
                  (?:is|(?:would|should|must|will)\ be)\b[*_]{0,2}\ ?:? )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_JSON_VALUE = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*)"|([^,}\n]*))')
_DISPLAY = re.compile(r"\\\[.*?\\\]|\$\$.*?\$\$|\\begin\{(\w+\*?)\}.*?\\end\{\1\}", re.DOTALL)
_MARKDOWN = re.compile(r"^ *```\w*$|(?<=\n)> (?=[\w*$\\])", re.MULTILINE)  # Fences and quotes.
_DECORATION = re.compile(r"(?:\\[][()]|[\s*_#:$`=-])*|\}\s*(?:\\\]|\$\$)")
_OPTION_LINE = re.compile(r"[-* ]*\(?[A-Z][).]\**\s")
_SENTENCE_END = re.compile(
    r"(?:(?<=[.!?])|(?<=[.!?]\*\*))(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St|Mt)\.)(?<!\bMrs\.)"
    r"\s+(?=[*(]*[A-Z][a-z' ])"
)
_BETWEEN_BOXES = re.compile(r"(?:\\[a-z]+|\band\b|\b[a-z](?:_\S+)? ?=|[^\w.])*+")
_OR = re.compile(r"(?:\\text|\\quad|[^\w.\n])*+or\b(?! else)")
_NO_CHOICE = re.compile(r"\W*(?:none of|not (?:listed|among))\b", re.IGNORECASE)
_STEP = re.compile(r"^\d{1,2}[.)] +(?=\S)")
_FIRST_STEP = re.compile(r"\W*(?:step[- ](?:\d|by)|1[.)] +\D)", re.IGNORECASE)
_MARK_IN_A_BOX = re.compile(r"(?:final )?answer ?: ?", re.IGNORECASE)
# What may stand before "answer" in a plain statement, as against "a tempting answer is".
_PLAINLY = re.compile(
    r"(?:\W|\b(?:so|thus|therefore|hence|the|my|our|correct|right|final|answer|then|and)\b)*+"
)
_POLITE = re.compile(
    r"\W*(?:i hope|hope (?:this|that|it)|(?:please )?(?:let me know|feel free)|if you"
    r"|would you|do you|is there any|thank|good luck|happy to|you're welcome|note\b)",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(r"\W*(?:so|thus|therefore|hence|in total|in conclusion)\b", re.IGNORECASE)
_CORRECTION = re.compile(r"\b(?:Wait|Actually|Correction|Oops|Sorry|No,)")
_CHECKING = re.compile(r"check|verif|confirm", re.IGNORECASE)
_SUPPOSING = re.compile(r"^\W*had\b|\b(?:if|otherwise|without)\b")
_DISOWNED = re.compile(r"\b(?:wrong|incorrect|tempting|naive|second best) $")
_BOLD_NUMBER = re.compile(r"\w.* \*\*[^\w*]{0,3}\d[^*]{0,30}\*\*")
_DOUBT = re.compile(r"\b(?:not|cannot|wrong|incorrect|however|but|wait|let)\b|n't", re.IGNORECASE)
_UNFINISHED = re.compile(
    r"^\W*(?:let\b|next\b|first\b|(?:now,? )?we (?:need|must|will)|step \d|if\b|suppose\b)"
    r"|(?:[-+=/,:({\\?]|\b(?:and|or|the|of|to|is|by|we))$",
    re.IGNORECASE,
)


class Statement(NamedTuple):
    """A `mark` is the answer, whatever it holds. The other kinds count only if they hold one.

    A `phrase` is what follows such words as "the answer is", and an `aside` is a phrase that
    comes after a mark and does not claim to correct it. A `sentence` is unmarked.
    """

    text: str
    kind: Literal["mark", "phrase", "aside", "sentence"]


class _Found(NamedTuple):
    start: int
    statement: Statement
    is_called_final: bool = False
    is_plain: bool = True


def statements(reply: str) -> Iterator[Statement]:
    """Where to look for the answer, best place first."""
    reply = _BOX_TOKENS.sub(r"\\boxed{\1}", _without_reasoning(reply))
    reply = _MARKUP.sub("", reply).replace("\r\n", "\n").strip()
    if reply[:1] == reply[-1:] == '"' and reply.count('"') == 2:  # Small models quote it all.
        reply = reply[1:-1]
    if (first := _LEAD.search(reply)) and (more := _NEXT_QUESTION.search(reply, first.end())):
        # A base model goes on to questions of its own.
        is_new = reply[more.start() - 1] == "\n" or more.start() - first.end() < 12
        if is_new and (first["mark"] or "ANSWER:" not in reply[more.end() :]):
            reply = reply[: more.start()]
    found = sorted([*_led(reply), *_boxed(reply)])
    after = reply[found[-1].start :] if found else ""
    if _CORRECTION.search(after) and not _CHECKING.search(after):
        yield from (Statement(text, "aside") for text in _corrected(after))
    mark = next((one for one in reversed(found) if one.statement.kind == "mark"), None)
    for start, statement, is_called_final, is_plain in reversed(found):
        follows = mark and start > mark.start and not _CORRECTION.search(reply, mark.start, start)
        if follows and not is_called_final:
            yield from [statement._replace(kind="aside")] if is_plain else []
        else:
            yield statement
        if statement.kind == "mark":
            return
    yield from (Statement(text, "sentence") for text in _unmarked(reply))


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def _without_reasoning(reply: str) -> str:
    kept: list[str] = []
    start: int | None = 0  # None inside reasoning, which may never close.
    for tag in _THINK_TAG.finditer(reply):
        if tag["opens"]:
            kept += [] if start is None else [reply[start : tag.start()]]
            start = None
        else:
            if start is not None:  # The chat template opened it, before the reply began.
                kept.clear()
            start = tag.end()
    return "\n".join([*kept, "" if start is None else reply[start:]])


def _led(reply: str) -> Iterator[_Found]:
    boxed = boxes(reply)[-_MAX_STATEMENTS:]
    for lead in deque(_LEAD.finditer(reply), _MAX_STATEMENTS):
        if any(box.start < lead.start() < box.end for box in boxed):
            continue
        rest = reply[lead.end() : lead.end() + MAX_ANSWER]
        if _OPTION_LINE.match(rest):  # On the mark's own line, so a list after it is a review.
            rest = rest.replace("\n", "\n\n", 1)
        if reply.endswith("{", 0, lead.start()):  # \text{Answer: } 5
            rest = rest.lstrip(" }")
        if lead["json"] and (value := _JSON_VALUE.match(rest)):
            lines = [(value[1] or value[2] or "").replace("\\\\", "\\")]
        elif lead["tag"]:
            lines = _lines(rest.partition("</")[0])[-1:]
        else:
            lines = _lines(rest.partition("</answer>")[0])
        if not lines and rest.strip() != "**":
            lines = rest.split()[:1]  # The answer may be a sign, such as * or #.
        if not lines or not lines[0]:
            continue
        # "Answer:" also heads a whole worked solution.
        if lead["label"] and len(lines) > 1 and _FIRST_STEP.match(lines[0]):
            continue
        heads_more = lead["label"] and len(lines) > 1 and len(lines[0].split()) > 3
        is_mark = not (lead["phrase"] or heads_more) or _NO_CHOICE.match(lines[0])
        text = f"{lines[0]} {lines[1]}" if lines[0].endswith(":") and lines[1:] else lines[0]
        before = re.split(r"\n|\. ", reply[max(0, lead.start() - 200) : lead.start()])[-1].lower()
        is_supposed = ("would" in lead[0] and _SUPPOSING.search(before)) or _DISOWNED.search(before)
        if is_mark or not (is_supposed or _CHECKING.search(before[-20:])):
            statement = Statement(text, "mark" if is_mark else "phrase")
            if heads_more and not is_mark and _stands_alone(lines[0], reply[lead.end() :]):
                statement = Statement(text, "sentence")
            is_plain = _PLAINLY.fullmatch(before) is not None
            yield _Found(lead.end() - 1, statement, before.endswith("final "), is_plain)


def _stands_alone(line: str, rest: str) -> bool:
    """One sentence in a paragraph of its own, after which nothing else is concluded."""
    is_apart = re.match(r"[ \t]*\n\s*\n", rest.partition(line)[2]) and len(sentences(line)) == 1
    later = _said(rest[-MAX_ANSWER:])[1:]
    return bool(is_apart) and not (_UNFINISHED.search(line) or any(map(_CONCLUSION.match, later)))


def _boxed(reply: str) -> Iterator[_Found]:
    """Boxes side by side are one answer: all the roots, or a hedge."""
    group: list[Box] = []
    filled = [box for box in boxes(reply) if box.content][-_MAX_STATEMENTS:]
    for box, following in pairwise([*filled, None]):
        assert box
        group.append(box)
        gap = reply[box.end : following.start if following else None][:MAX_ANSWER]
        if following and "\n\n" not in gap and (_BETWEEN_BOXES.fullmatch(gap) or _OR.match(gap)):
            continue
        text = " and ".join(dict.fromkeys(_MARK_IN_A_BOX.sub("", one.content) for one in group))
        text += sentences(gap.partition("\n")[0])[0] if _OR.match(gap) else ""
        yield _Found(box.start, Statement(text[:MAX_ANSWER], "mark"))
        group = []


def _lines(text: str) -> list[str]:
    """Those that say something. Display maths is one line, and so is a list of options."""
    text = _DISPLAY.sub(lambda shown: " ".join(shown[0].split()), _MARKDOWN.sub("", text))
    lines: list[str] = []
    for before, line in pairwise(["", *text.split("\n")]):
        if _OPTION_LINE.match(line) and _OPTION_LINE.match(before) and lines:
            lines[-1] += f" and {line.strip()}"
        elif not _DECORATION.fullmatch(line):
            lines.append(line.strip())
    return lines


def _said(text: str) -> list[str]:
    """The sentences, up to the polite remarks at the end."""
    said = [sentence for line in _lines(text) for sentence in sentences(_STEP.sub("", line))]
    while said and _POLITE.match(said[-1]):
        said.pop()
    return said


def _corrected(after: str) -> Iterator[str]:
    """As in "Wait, I dropped a term. It is 20"."""
    for last in _said(after[-MAX_ANSWER:])[1:][-1:]:
        if new := re.search(r"\b(?:it|that)(?:'s| is| should be| must be) (.+)", last, re.I):
            yield new[1]


def _unmarked(reply: str) -> Iterator[str]:
    if not (said := _said(reply[-2 * MAX_ANSWER :])):
        return
    last, opening = said[-1][-MAX_ANSWER:], _said(reply[:MAX_ANSWER])[:1]
    is_review = _OPTION_LINE.match(last) and any(map(_OPTION_LINE.match, said[:-1]))
    if is_review and said[-2].endswith(":"):
        is_review = False
    # Some replies give the answer first, and then explain it.
    if opening and len(opening[0].split()) <= 3 < len(last.split()) and not _CONCLUSION.match(last):
        yield from (text for text in opening if not _UNFINISHED.search(text) and text[0] != "#")
    elif opening and _BOLD_NUMBER.match(opening[0]) and not _UNFINISHED.search(opening[0]):
        rest = said[1:] if len(reply) < MAX_ANSWER else ["**"]
        if not any("**" in one or _CONCLUSION.match(one) for one in rest):
            yield opening[0]
    is_cut = _UNFINISHED.search(last) and not last.endswith((".", "?", "!"))
    if not is_review and not _UNFINISHED.search(last):
        yield last
    for back in (2, 3):  # A conclusion may be followed by a remark or two.
        if len(said) < back or is_cut or _DOUBT.search(" ".join(said[1 - back :])):
            break
        if _CONCLUSION.match(said[-back]) or (back == len(said) and not is_review):
            yield said[-back][-MAX_ANSWER:]
    if opening and re.match(r"\W*(?:yes|no|true|false)[*_]*[,.!]", opening[0], re.IGNORECASE):
        yield opening[0]
