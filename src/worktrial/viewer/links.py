"""Addresses of views, and the paging of long ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from worktrial.core.errors import InputError

Query = Mapping[str, str]


class NotFound(InputError):
    """An address names something that the sources do not have."""


def link(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def number_in(query: Query, name: str, default: int = 1) -> int:
    text = query.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 12 else default


@dataclass(frozen=True)
class Page:
    """A number past either end gives the nearest page, as a live list may have shrunk."""

    total: int
    size: int
    asked: int = 1

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def number(self) -> int:
        return min(max(self.asked, 1), self.last)

    @property
    def part(self) -> slice:
        return slice((self.number - 1) * self.size, min(self.number * self.size, self.total))
