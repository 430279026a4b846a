"""A document as HTML. The card and the viewer build on these templates, which escape everything."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from worktrial.core.text import printable
from worktrial.reports.charts import ChartUrls, chart_url, chart_urls
from worktrial.reports.document import Document, Table

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def html_of(document: Document, title: str) -> str:
    """One file that fetches nothing and runs nothing."""
    page = environment().get_template("page.html")
    return page.render(title=title, document=document, chart=chart_urls(document.chart))


def fragment_of(document: Document, title: str) -> str:
    """To be set into a page that is not ours, such as a notebook."""
    fragment = environment().get_template("fragment.html")
    url = chart_url(document.chart)
    return fragment.render(title=title, document=document, chart=url and ChartUrls(url))


def environment(*folders: Path) -> Environment:
    """With the templates of these `folders` too."""
    found = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).parent / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_shown,
    )
    found.filters |= {"coded": _coded, "breakable": _breakable, "number": "{:,}".format}
    found.tests["table"] = lambda part: isinstance(part, Table)
    return found


def _shown(value: Any) -> Any:
    """Control characters are spelled out, as some would reorder the text around them."""
    if isinstance(value, str) and not value.isprintable():
        text = printable(_COLOUR_CODES.sub("", value).replace("\r\n", "\n"))
        return Markup(text) if isinstance(value, Markup) else text
    return "" if value is None else value


def _coded(text: str) -> Markup:
    """Messages are written for a terminal, with commands between backticks."""
    parts, code = re.split(r"`([^`]+)`", text), Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


def _breakable(name: str) -> Markup:
    """A long name may wrap after its own separators, and need not within a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/:])(?![_/:])", name) if name[14:] else [name])
