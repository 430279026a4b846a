"""Reads Markdown and HTML as they are rendered."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from worktrial.files.content import Content

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = {
    *_HEADINGS,
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dt"),
    *("figcaption", "footer", "header", "hr", "li", "main", "nav", "option", "p", "pre"),
    *("section", "summary", "table", "text", "tr"),
}
_UNSHOWN = {"datalist", "desc", "head", "metadata", "noscript", "script", "template", "title"}
_UNSHOWN |= {"del", "s", "strike"}  # Struck out.
_TEXT_ATTRIBUTES = re.compile(r"alt|title|content|value|placeholder|aria-label|data-.*")
_HIDES = re.compile(
    r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)"
    r"|font-size\s*:\s*(?:0[a-z%]*|[012](?:\.\d+)?p[xt])|(?:left|text-indent)\s*:\s*-\d{4,}px)"
    r"\s*(?:!important\s*)?(?:;|$)",
    re.IGNORECASE,
)
_CLEAR = re.compile(r"(?:^|;)\s*(?:opacity\s*:\s*0|color\s*:\s*transparent)\s*(?:;|$)", re.I)
_WHITE = re.compile(r"(?:^|;)\s*color\s*:\s*(?:white|#fff|#ffffff)\s*(?:;|$)", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n)*?---\n")
_CODE_OR_COMMENT = re.compile(r"(```.*?```|`[^`\n]*`)|<!--.*?(?:-->|\Z)", re.DOTALL)


@cache
def _markdown() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"])


def read_markdown(text: str) -> Content:
    front = _FRONT_MATTER.match(text)  # Some programs show it, so it is taken as plain lines.
    content = read_html(_markdown().render(text[front.end() if front else 0 :]))
    content.lines[:0] = front[0].splitlines()[1:-1] if front else []
    content.unseen.append(text)
    content.markup = _CODE_OR_COMMENT.sub(r"\1", text)
    return content


def read_html(text: str) -> Content:
    from lxml import etree  # type: ignore[import-untyped]

    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(text.encode(), parser) if text.strip() else None
    content = Content(markup=_CODE_OR_COMMENT.sub(r"\1", text))
    content.unseen += re.findall(r"<!--(.*?)(?:-->|\Z)", text, re.DOTALL)
    if root is not None:
        shown = "".join(_Page(root, text, content).pieces(root))
        content.lines = [line.strip() for line in shown.split("\n") if line.strip()]
    return content


class _Page:
    def __init__(self, root: Any, source: str, content: Content) -> None:
        self._content = content
        # White and clear text may be seen, if anything colours the page or fades text in.
        self._is_plain = not re.search(r"background|bgcolor|animat|transition|<link|<img", source)
        sheet = re.sub(r"(?s)/\*.*?\*/", "", " ".join(s.text or "" for s in root.iter("style")))
        rules = re.findall(r"([^{}]+)\{([^{}]*)\}", sheet)
        always = re.sub(r"@[^{};]*\{(?:[^{}]|\{[^{}]*\})*\}", "", sheet)
        hiding = {
            selector.strip()
            for selectors, style in re.findall(r"([^{}]+)\{([^{}]*)\}", always)
            if self._hides(style)
            for selector in selectors.split(",")
        }
        # A rule that another may undo, as for a tab, hides nothing for good.
        undoing = (
            s for s, style in rules if re.search("display|visib", style) and not self._hides(style)
        )
        undone = set(re.findall(r"[.#]?[\w-]+", " ".join(undoing)))
        self._hidden = hiding - undone

    def _hides(self, style: str) -> bool:
        is_faded = self._is_plain and (_CLEAR.search(style) or _WHITE.search(style))
        return bool(is_faded or _HIDES.search(style))

    def _is_hidden(self, element: Any) -> bool:
        names = [f".{name}" for name in element.get("class", "").split()]
        names += ["", f"#{element.get('id')}"]
        return (
            element.tag in _UNSHOWN
            or element.get("hidden") is not None
            or self._hides(element.get("style", ""))
            or any(self._hidden & {name, element.tag + name} - {""} for name in names)
        )

    def pieces(self, element: Any, is_laid_out: bool = False) -> Iterator[str]:
        """`is_laid_out` says that its line breaks are kept."""
        content, tag = self._content, element.tag
        if not isinstance(tag, str) or tag == "style":
            return
        if self._is_hidden(element):
            for one in element.iter("*"):
                self._note_attributes(one)
            content.unseen.append("".join(element.xpath(".//text()[not(parent::style)]")))
            return
        self._note_attributes(element)
        is_laid_out |= tag == "pre"

        def spaced(text: str | None) -> str:
            return (text or "") if is_laid_out else re.sub(r"[ \t\n]+", " ", text or "")

        inner = [spaced(element.text)]
        for child in element:
            inner += [*self.pieces(child, is_laid_out), spaced(child.tail)]
        text = "".join(inner)
        bold = "".join(t for one in element.iterchildren("b", "strong") for t in one.itertext())
        if tag in _HEADINGS:
            content.headings.append(" ".join(text.split()))
        elif tag in _BLOCKS and bold.strip(" :") == text.strip(" :") != "":
            content.prominent.append(text)
        if tag in ("td", "th"):
            yield " ".join(text.split()) + "\t"
        else:
            yield f"\n{text}\n" if tag in _BLOCKS else text

    def _note_attributes(self, element: Any) -> None:
        for name, value in element.attrib.items():
            if name in ("href", "src") and not value.startswith("data:"):
                self._content.links.append(value)
            elif _TEXT_ATTRIBUTES.fullmatch(name):
                self._content.unseen.append(value)
