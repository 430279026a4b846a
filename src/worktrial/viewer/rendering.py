"""The templates, which escape everything, and the ways in which they show numbers and text."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup, escape

from worktrial.core.places import own_version
from worktrial.core.text import shorten
from worktrial.core.units import format_duration, format_size, format_usd, plural
from worktrial.reports import html
from worktrial.reports.criteria import reason_apart, shown_criteria
from worktrial.reports.figures import format_interval, format_score, format_share, ranks, tokens
from worktrial.reports.layout import format_cost, format_cost_interval
from worktrial.reports.standings import BASELINES
from worktrial.viewer.links import link
from worktrial.viewer.sanitize import markdown
from worktrial.viewer.scope import scope_keys
from worktrial.viewer.timeline import as_text

STATIC = Path(__file__).parent / "static"
_MAX_MARKS = 200


def _marked(text: str, wanted: str) -> Markup:
    if not wanted:
        return escape(text)
    parts = re.split(f"({re.escape(wanted)})", text, maxsplit=_MAX_MARKS, flags=re.IGNORECASE)
    mark = Markup('<mark class="found">{}</mark>')
    return Markup().join(mark.format(part) if n % 2 else part for n, part in enumerate(parts))


def _window(text: str, most: int, wanted: str = "") -> str:
    """Its start and its end, or else the part around what was searched for."""
    if len(text) <= most:
        return text
    found = re.search(re.escape(wanted), text, re.IGNORECASE) if wanted else None
    if found and found.end() > most // 2:
        start = max(found.start() - most // 8, 0)
        return "… " * bool(start) + shorten(text[start:], most + len(wanted))
    return f"{text[: most * 3 // 4]}\n… {len(text) - most:,} characters …\n{text[-most // 4 :]}"


def _heat(score: float | None) -> str:
    """The class that colours a cell. Only 0 and full marks get the colours at the ends."""
    if score is None:
        return "none"
    return "h0" if score == 0 else "h5" if score > 0.999 else f"h{1 + int(score * 4)}"


def _sentence(text: str) -> str:
    """Messages are written to follow `error:`."""
    first = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if first.isalpha() else text


@cache
def _environment() -> Environment:
    environment = html.environment(Path(__file__).parent / "templates")
    environment.globals |= {"link": link, "plural": plural, "version": own_version()}
    environment.globals |= {"shown_criteria": shown_criteria, "scope_keys": scope_keys}
    environment.globals |= {"controls": BASELINES}
    environment.filters |= {
        "score": format_score,
        "share": format_share,
        "interval": format_interval,
        "usd": format_usd,
        "cost": format_cost,
        "cost_interval": format_cost_interval,
        "duration": format_duration,
        "size": format_size,
        "tokens": tokens,
        "ranks": ranks,
        "percent": lambda share: f"{100 * share:.2f}%",
        "shorten": shorten,
        "window": _window,
        "marked": _marked,
        "markdown": markdown,
        "heat": _heat,
        "twice": lambda names: [(name, name) for name in names],  # An option's value and text.
        "as_text": as_text,
        "reason_apart": reason_apart,
        "sentence": _sentence,
    }
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)
