"""Markdown and HTML that agents wrote, made unable to run, fetch or lead anywhere."""

import re
from functools import cache
from html import escape
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from markupsafe import Markup

MAX_MARKDOWN = 30_000
_TAGS = frozenset(
    re.split(
        r"\s",
        "a abbr article aside b blockquote body br caption code col colgroup dd del details div dl "
        "dt em figcaption figure footer h1 h2 h3 h4 h5 h6 header hr i img ins kbd label li main "
        "mark nav ol p pre s section small span strong sub summary sup table tbody td tfoot th "
        "thead time tr u ul svg g circle ellipse line path polygon polyline rect text tspan",
    )
)
_ATTRIBUTES = frozenset(
    re.split(
        r"\s",
        "align alt border class colspan dir height id lang open rowspan style title width viewbox "
        "cx cy d fill font-size opacity points r rx ry stroke stroke-width text-anchor transform "
        "x x1 x2 y y1 y2",
    )
)
_UNSEEN = ("script", "title", "template")
_PICTURE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[\w+/=\s]*")
# The policy that the page is served with would block these too, but with an error each.
_FETCHES = re.compile(r"@import[^;]*;?|url\s*\([^)]*\)?", re.IGNORECASE)


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    return parser.disable(["link", "image", "autolink", "reference"])


def markdown(text: str) -> Markup:
    """Tags, links and pictures in it stay text. So does all of it, if it is very long."""
    if len(text) > MAX_MARKDOWN:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(re.sub(r'<(t[dh]) style="[^"]*"', r"<\1", _markdown().render(text)))


class _Rebuilder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts = ["<!doctype html><meta charset=utf-8>"]
        self._within = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in (*_UNSEEN, "style"):
            self._within = tag
        elif tag in _TAGS:
            kept = (
                f' {name}="{escape(_FETCHES.sub("", value or ""))}"'
                for name, value in attrs
                if name in _ATTRIBUTES or (name == "src" and _PICTURE.fullmatch(value or ""))
            )
            self.parts.append(f"<{tag}{''.join(kept)}>")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = ""
        elif tag in _TAGS and tag != "br":
            self.parts.append(f"</{tag}>")

    def handle_data(self, data: str) -> None:
        if self._within == "style":
            self.parts.append(f"<style>{_FETCHES.sub('', data).replace('<', '')}</style>")
        elif not self._within:
            self.parts.append(escape(data))


def sanitized_page(html: str) -> str:
    """Built anew from known tags. A sandbox alone would still let it look up hosts, and link."""
    rebuilder = _Rebuilder()
    # The parser refuses `<![`, and closing it takes quadratic time on tags that never end.
    rebuilder.feed(html.replace("<![", "<!-["))
    return "".join(rebuilder.parts)
