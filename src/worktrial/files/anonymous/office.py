"""Takes names, authors and dates out of the XML parts of an Office or OpenDocument file."""

import re
from bisect import bisect_right
from functools import cache
from itertools import accumulate
from typing import Any

from worktrial.files.anonymous.names import HIDDEN, Names, plain
from worktrial.files.office import tag_of

_PROPERTIES = re.compile(r"docProps/\w+\.xml|(.*/)?meta\.xml")
_LONG_AGO = "1980-01-01T00:00:00Z"
_STAMPS = dict.fromkeys(("author", "creator", "userId", "userName", "lastModifiedBy"), "Author")
_STAMPS |= dict.fromkeys(("date", "dateUtc", "dt", "dT", "created"), _LONG_AGO) | {"initials": "A"}
_DATE_OF_COMMENT = "{http://purl.org/dc/elements/1.1/}date"
_PEOPLE = ("cmAuthor", "author", "person")
# Other attributes hold the format's own words, such as "single", which a system may be named too.
_FREE_TEXT = re.compile(
    r"(display|code|style-)?[nN]ame|descr|title|alt|tooltip|display|location|string(-value)?|"
    r"instr|formatCode|formula|prompt(Title)?|error(Title)?|caption|href|url|anchor|sheet|"
    r"styleId|.*-address"
)
_FREE_VALUES = (
    *("alias", "tag", "docVar", "tblCaption", "tblDescription"),
    *("name", "pStyle", "rStyle", "tblStyle", "basedOn", "next", "link"),  # A style's name or id.
)
_PLACES = ("Target", "PartName", "full-path", "ContentType", "Type")  # Of the file's own parts.
_WORD = re.compile("[A-Za-z]{4}")
_RUNS = ("t", "delText", "p", "h", "span", "a")
_BREAKS = {"p": "\n", "h": "\n", "br": "\n", "cr": "\n", "line-break": "\n", "tab": "\t", "s": " "}
_BREAKS |= {"noBreakHyphen": "-"}
_BREAKS |= dict.fromkeys(("si", "is", "tc", "comment", "txBody", "table-cell"), "\0")
_HEADER = re.compile(r"(odd|even|first)(Header|Footer)")
_HEADER_CODE = re.compile(r'(&"[^"]*"|&\d+|&K\w{6}|&[A-Z])')
_MAKERS_ALONE = Names()

_Piece = tuple[Any, str]  # An element with "text" or "tail", or None with the break that it makes.


class OfficeParts:
    """Of one file, in which a name has the same mark throughout."""

    def __init__(self, names: Names, is_workbook: bool) -> None:
        self._names, self._marks = names, dict[str, str]()
        self._is_workbook = is_workbook
        self._label = cache(self.label)

    def _mark(self, name: str) -> str:
        """One that will do in a formula or a sheet's name, and keeps a lookup's keys apart."""
        number = len(self._marks) + 1
        return self._marks.setdefault(plain(name), f"_hidden{number if number > 1 else ''}_")

    def label(self, text: str, names: Names | None = None) -> str:
        """For what other parts may refer to. A function keeps its name."""
        for start, end, _ in reversed((names or self._names).spans(text)):
            if text[end : end + 1] != "(":
                text = text[:start] + self._mark(text[start:end]) + text[end:]
        return text

    def clean(self, name: str, data: bytes) -> bytes:
        from lxml import etree  # type: ignore[import-untyped]

        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        root = etree.fromstring(data, parser)
        if _PROPERTIES.fullmatch(name):
            del root[:]
        pieces: list[_Piece] = []
        for event, element in etree.iterwalk(root, ("start", "end")):
            tag = tag_of(element)
            if tag in _BREAKS and pieces and (pieces[-1][0] is not None or _BREAKS[tag] == "\0"):
                pieces.append((None, _BREAKS[tag]))
            if event == "end":
                pieces += [(element, "tail")] * bool((element.tail or "").strip())
            elif isinstance(element.tag, str):
                self._clean_attributes(element, tag)
                if tag == "t" or (tag in _RUNS and (element.text or "").strip()):
                    pieces.append((element, "text"))
                elif element.text:
                    element.text = self._text_of(element, tag)
        self._hide_across(pieces)
        return bytes(etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True))

    def _text_of(self, element: Any, tag: str) -> str:
        text: str = element.text
        if tag in ("author", "creator") or element.tag == _DATE_OF_COMMENT:
            return _STAMPS[tag]
        if _HEADER.fullmatch(tag):
            return "".join(map(self._names.hide, _HEADER_CODE.split(text)))
        return text if tag == "align" or text.isdigit() else self._label(text)

    def _clean_attributes(self, element: Any, tag: str) -> None:
        for key, value in element.items():
            name = key.rpartition("}")[2]
            if name in _STAMPS and tag not in ("hf", "ph"):  # There, `dt` is a switch.
                element.set(key, _STAMPS[name])
            elif tag in _PEOPLE and name in ("name", "displayName"):
                element.set(key, "Author")
            elif name == "Target" and element.get("TargetMode") == "External":
                element.set(key, "about:blank" if self._names.spans(value) else value)
            elif _FREE_TEXT.fullmatch(name) or tag in _FREE_VALUES:
                element.set(key, self._label(value))
            elif name not in _PLACES and _WORD.search(value):
                element.set(key, self._label(value, _MAKERS_ALONE))

    def _hide_across(self, pieces: list[_Piece]) -> None:
        """A word may be split among runs. The first of them gets the mark."""
        texts = [what if at is None else getattr(at, what) or "" for at, what in pieces]
        whole, starts = "".join(texts), [0, *accumulate(map(len, texts))]
        for start, end, is_credit in reversed(self._names.spans(whole, credits=True)):
            mark = self._mark(whole[start:end]) if self._is_workbook else HIDDEN
            mark *= not is_credit
            for n in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
                element, what = pieces[n]
                if element is not None:
                    before, after = (
                        texts[n][: max(start - starts[n], 0)],
                        texts[n][end - starts[n] :],
                    )
                    texts[n], mark = before + mark + after, ""
                    setattr(element, what, texts[n])
                    if "wordprocessingml" in element.tag:  # Or Word drops a space at either end.
                        element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
