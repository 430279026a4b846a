"""Reads a Word document as it looks with its tracked changes accepted."""

import zipfile
from collections.abc import Iterator
from typing import Any

from worktrial.files.content import MIN_POINTS, Content, add_unseen, look_alike
from worktrial.files.office import TRUE, alt_texts, attribute, main_part, paragraphs_of, tag_of

_OFF = ("0", "false", "off")
_CHARACTERS = {"tab": " ", "ptab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}
_REMOVED = ("{*}del", "{*}moveFrom")
_HEADING_WORDS = 15


def read_word(archive: zipfile.ZipFile) -> Content:
    main, root = main_part(archive, "document")
    parts = main.related_xml
    headers, notes = parts("header") | parts("footer"), parts("footnotes") | parts("endnotes")
    reader = _Reader(root, list(parts("styles").values()))
    content = reader.content
    reader.read(root)
    has_even = any(_is_on(s.find("{*}evenAndOddHeaders")) for s in parts("settings").values())
    shown = set(_shown_headers(root, has_even))
    for link, part in headers.items():
        if link in shown:
            reader.read(part)
        else:
            content.unseen += paragraphs_of(part)
    for note in (note for part in notes.values() for note in part):
        if (tag_of(note), attribute(note, "id")) in reader.notes:
            reader.read(note)
        else:
            content.unseen += paragraphs_of(note)
    for diagram in parts("diagramData").values():
        content.lines += paragraphs_of(diagram)
    for chart in parts("chart").values():
        content.lines += [text for one in chart.iter("{*}title") for text in paragraphs_of(one)]
    content.unseen += [text for one in (root, *headers.values()) for text in alt_texts(one)]
    add_unseen(archive, content)
    return content


def _shown_headers(root: Any, has_even: bool) -> Iterator[str | None]:
    """And footers, by the ids of their links."""
    has_first = any(map(_is_on, root.iter("{*}titlePg")))
    for link in root.iter("{*}headerReference", "{*}footerReference"):
        if {"first": has_first, "even": has_even}.get(attribute(link, "type") or "", True):
            yield attribute(link, "id")


def _is_on(element: Any) -> bool:
    return element is not None and attribute(element) not in _OFF


def _first(sources: list[Any], path: str) -> Any:
    return next((found for one in sources if (found := one.find(path)) is not None), None)


class _Reader:
    def __init__(self, root: Any, styles: list[Any]) -> None:
        self.content = Content()
        self.notes: set[tuple[str, str | None]] = set()  # Those that the text refers to.
        listed = [style for part in styles for style in part.iterfind("{*}style")]
        self._styles = {attribute(style, "styleId"): style for style in listed}
        usual = (style for style in listed if attribute(style, "default") in TRUE)
        self._usual = {attribute(style, "type"): attribute(style, "styleId") for style in usual}
        self._defaults = [one for part in styles for one in part.iter("{*}rPrDefault")]
        self._background = attribute(root.find("{*}background"), "color") or "FFFFFF"
        # Anything may lie behind the text then.
        self._has_backdrop = any(one.get("behindDoc") == "1" for one in root.iter("{*}anchor"))

    def read(self, part: Any) -> None:
        self.content.lines += self._lines(part)

    def _lines(self, parent: Any) -> Iterator[str]:
        for element in parent:
            tag = tag_of(element)
            if tag == "p":
                yield self._paragraph(element)
                yield from self._lines(element)  # Its text boxes.
            elif tag == "tr":
                yield "\t".join(" ".join(self._lines(cell)).strip() for cell in element).strip()
            elif tag != "Fallback":  # That repeats a text box, for older programs.
                yield from self._lines(element)

    def _lineage(self, style_id: str | None) -> list[Any]:
        """A style, and those that it is based on."""
        styles: list[Any] = []
        while (style := self._styles.get(style_id)) is not None and style not in styles:
            styles.append(style)
            style_id = attribute(style.find("{*}basedOn"))
        return styles

    def _paragraph(self, paragraph: Any) -> str:
        style_id = attribute(paragraph.find("{*}pPr/{*}pStyle")) or self._usual.get("paragraph")
        styles = self._lineage(style_id)
        seen, whole, unseen, is_bold = "", "", "", True
        for run in paragraph.iter("{*}r"):
            if next(run.iterancestors("{*}p")) is not paragraph:
                continue
            text = "".join(
                one.text or "" if tag in ("t", "delText") else _CHARACTERS.get(tag, "")
                for one, tag in zip(run, map(tag_of, run), strict=True)
            )
            own = [run, *self._lineage(attribute(run.find("{*}rPr/{*}rStyle")))]
            sources = [*own, *styles, *self._defaults]
            whole += text
            self.content.links += [one.text or "" for one in run.iterfind("{*}instrText")]
            if self._is_seen(run, sources, [paragraph, *styles]):
                seen, unseen = seen + text, unseen + " " * bool(text)
                is_bold &= not text.strip() or _is_on(_first(sources, "{*}rPr/{*}b"))
                for one in run.iterchildren("{*}footnoteReference", "{*}endnoteReference"):
                    self.notes.add((tag_of(one).removesuffix("Reference"), attribute(one, "id")))
            else:
                unseen += text
        if seen != whole:
            self.content.unseen += [whole, unseen]
        names = [style_id or "", *(attribute(s.find("{*}name")) or "" for s in styles)]
        level = attribute(_first([paragraph, *styles], "{*}pPr/{*}outlineLvl")) or "9"
        if level != "9" or any(name.lower().startswith(("heading", "title")) for name in names):
            self.content.headings.append(seen)
        elif is_bold and 0 < len(seen.split()) <= _HEADING_WORDS:
            self.content.prominent.append(seen)
        return seen

    def _is_seen(self, run: Any, sources: list[Any], paragraph: list[Any]) -> bool:
        """`sources` give the run its looks, the nearest first."""
        rows = (row.find("{*}trPr/{*}del") for row in run.iterancestors("{*}tr"))
        if any(one is not None for one in (*run.iterancestors(*_REMOVED), *rows)):
            return False
        tables = (table.find("{*}tblPr/{*}tblStyle") for table in run.iterancestors("{*}tbl"))
        of_tables = [style for one in tables for style in self._lineage(attribute(one))]
        if _is_on(_first([*sources, *of_tables], "{*}rPr/{*}vanish")):
            return False
        if any(_is_on(_first(sources, f"{{*}}rPr/{{*}}{line}")) for line in ("strike", "dstrike")):
            return False
        half_points = attribute(_first(sources, "{*}rPr/{*}sz")) or ""
        if half_points.isdecimal() and int(half_points) < 2 * MIN_POINTS:
            return False
        colour = attribute(_first(sources, "{*}rPr/{*}color")) or "auto"
        if colour == "auto" or _first(sources, "{*}rPr/{*}highlight") is not None:
            return True
        shadings = [_first(sources, "{*}rPr/{*}shd"), _first(paragraph, "{*}pPr/{*}shd")]
        shadings += [one.find("*/{*}shd") for one in run.iterancestors("{*}tc", "{*}tbl")]
        for shading in (one for one in shadings if one is not None):
            if attribute(shading) not in ("clear", "nil", None):  # A pattern.
                return True
            if (fill := attribute(shading, "fill") or "auto") != "auto":
                return not look_alike(colour, fill)
        is_boxed = next(run.iterancestors("{*}txbxContent", "{*}hdr", "{*}ftr"), None) is not None
        is_banded = _first(of_tables, ".//{*}shd") is not None
        return (
            self._has_backdrop or is_boxed or is_banded or not look_alike(colour, self._background)
        )
