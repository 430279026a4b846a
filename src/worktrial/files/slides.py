"""Reads the slides of a presentation as they are shown."""

import zipfile
from collections.abc import Iterator
from typing import Any

from worktrial.files.content import MIN_POINTS, Content, add_unseen, look_alike
from worktrial.files.office import TRUE, Part, alt_texts, main_part, paragraphs_of, tag_of

_SHAPES = ("{*}sp", "{*}pic", "{*}graphicFrame", "{*}grpSp")
_FILLS = ("{*}solidFill", "{*}gradFill", "{*}blipFill", "{*}pattFill", "{*}grpFill", "{*}noFill")

Frame = tuple[int, int, int, int]  # Left, top, right and bottom.


def read_slides(archive: zipfile.ZipFile) -> Content:
    main, root = main_part(archive, "presentation")
    parts = main.related("slide")
    size = root.find("{*}sldSz")
    page = None if size is None else (0, 0, int(size.get("cx")), int(size.get("cy")))
    links = [link for one in root.iterfind("{*}sldIdLst/*") for link in one.attrib.values()]
    listed, pages, content = [parts[link] for link in links if link in parts], 0, Content()
    for part in dict.fromkeys([*listed, *parts.values()]):
        slide = part.xml()
        content.unseen += alt_texts(slide)
        if part not in listed or slide.get("show") in ("0", "false"):
            content.unseen += paragraphs_of(slide)
            continue
        pages += 1
        lines = list(_Slide(slide, page, _background(part), content).lines(slide))
        for diagram in part.related_xml("diagramData").values():
            lines += paragraphs_of(diagram)
        for chart in part.related_xml("chart").values():
            labels = chart.iter("{*}title", "{*}cat", "{*}tx")
            lines += dict.fromkeys(text for one in labels for text in paragraphs_of(one))
        content.lines += [*lines, ""]
        if not any(map(_is_title, slide.iter("{*}ph"))):  # It was made of text boxes.
            content.prominent += [line for line in lines if line.strip()][:2]
    content.pages = pages
    add_unseen(archive, content)
    return content


def _is_title(placeholder: Any) -> bool:
    return placeholder.get("type") in ("title", "ctrTitle")


def _background(part: Part) -> set[str]:
    """The names of a slide's background colour. None, unless it is sure to be plain."""
    parts = [part]
    for kind in ("slideLayout", "slideMaster", "theme"):
        parts += list(parts[-1].related(kind).values())[:1]
    if len(parts) < 4:
        return set()
    slide, layout, master, theme = (one.xml() for one in parts)
    shapes = (shape for one in (layout, master) for shape in one.iter(*_SHAPES))
    if any(shape.find("*/*/{*}ph") is None or _fill(shape) for shape in shapes):
        return set()
    backgrounds = (one.find("*/{*}bg/*") for one in (slide, layout, master))
    background = next((one for one in backgrounds if one is not None), None)
    if background is None:
        return set()
    is_plain = background.get("idx") == "1001"
    colour = _colour(background if is_plain else background.find("{*}solidFill"))
    mapping = master.find("{*}clrMap")
    themed = theme.find(f".//{{*}}clrScheme/{{*}}{mapping.get(colour or '_', '_')}")
    return {one for one in (colour, _colour(themed)) if one}


def _colour(fill: Any) -> str | None:
    """Such as FFFFFF or bg1. None if it is more than a plain colour."""
    if fill is None or len(fill) != 1 or len(fill[0]):
        return None
    return str(fill[0].get("lastClr") or fill[0].get("val"))


def _fill(shape: Any) -> str | None:
    """Its colour, "?" if that is not plain, or None if what is behind shows through."""
    if tag_of(shape) != "sp":
        return None if tag_of(shape) == "grpSp" else "?"
    fills = [fill for one in shape.iterfind("{*}spPr") for fill in one.iterchildren(*_FILLS)]
    if not fills:
        return None if shape.find("{*}style") is None else "?"
    return None if tag_of(fills[0]) == "noFill" else _colour(fills[0]) or "?"


def _frame(shape: Any) -> Frame | None:
    """None if its place is its layout's or its group's to decide."""
    corner, size = (shape.find(f".//{{*}}xfrm/{{*}}{tag}") for tag in ("off", "ext"))
    if corner is None or size is None or tag_of(shape.getparent()) != "spTree":
        return None
    left, top = int(corner.get("x")), int(corner.get("y"))
    return left, top, left + int(size.get("cx")), top + int(size.get("cy"))


def _may_meet(one: Frame | None, other: Frame | None) -> bool:
    if one is None or other is None:
        return True
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]


class _Slide:
    def __init__(self, root: Any, page: Frame | None, colours: set[str], content: Content) -> None:
        self._page, self._background, self._content = page, colours, content
        self._filled = [_frame(shape) for shape in root.iter(*_SHAPES) if _fill(shape)]

    def lines(self, parent: Any, behind: frozenset[str] = frozenset()) -> Iterator[str]:
        """`behind` names the colour behind the text, if that is known."""
        for element in parent:
            tag = tag_of(element)
            if tag == "p":
                yield self._paragraph(element, behind)
            elif tag == "tr":
                yield "\t".join(" ".join(self.lines(cell)) for cell in element).strip()
            elif f"{{*}}{tag}" in _SHAPES:
                yield from self._shape(element)
            elif tag != "Fallback":
                yield from self.lines(element, behind)

    def _shape(self, shape: Any) -> list[str]:
        is_hidden = any(one.get("hidden") in TRUE for one in shape.iterfind("*/{*}cNvPr"))
        frame = _frame(shape)
        if is_hidden or not _may_meet(frame, self._page):
            self._content.unseen += paragraphs_of(shape)
            return []
        is_alone = not any(_may_meet(frame, other) for other in self._filled)
        behind = {fill} if (fill := _fill(shape)) else self._background if is_alone else set()
        lines = list(self.lines(shape, frozenset(behind)))
        if any(map(_is_title, shape.iterfind("*/*/{*}ph"))):
            self._content.headings.append(" ".join(lines))
        return lines

    def _paragraph(self, paragraph: Any, behind: frozenset[str]) -> str:
        seen, whole = "", ""
        for run in paragraph:
            text = " " if tag_of(run) == "br" else "".join(t.text or "" for t in run.iter("{*}t"))
            looks = [*run.iterfind("{*}rPr"), *paragraph.iterfind("{*}pPr/{*}defRPr")]
            whole += text
            seen += text if _is_seen(looks, behind) else ""
        if seen != whole:
            self._content.unseen.append(whole)
        return seen


def _is_seen(looks: list[Any], behind: frozenset[str]) -> bool:
    size = next((int(one.get("sz")) for one in looks if one.get("sz")), None)
    if size is not None and size < 100 * MIN_POINTS:
        return False
    if next((one.get("strike") for one in looks if one.get("strike")), "noStrike") != "noStrike":
        return False
    fill = next((fill for one in looks for fill in one.iterchildren(*_FILLS)), None)
    has_more = any(len(list(one.iterchildren("{*}ln", "{*}highlight"))) for one in looks)
    if fill is None or has_more:
        return True
    if tag_of(fill) == "noFill" or any(one.get("val") == "0" for one in fill.iter("{*}alpha")):
        return False
    colour = _colour(fill) or ""
    return not any(colour == other or look_alike(colour, other) for other in behind)
