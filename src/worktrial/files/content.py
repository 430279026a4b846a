"""What a document says, with what a reader sees kept apart from what it only carries."""

import re
import zipfile
from dataclasses import dataclass, field

from worktrial.files.errors import CannotRead
from worktrial.files.office import Part, paragraphs_of

MIN_POINTS = 3.0  # Smaller text cannot be read.
FAINT = 16  # Of 255. Colours that differ by less cannot be told apart.
SOFT_HYPHEN = "\xad"

_LONG_WORD = 30  # Letters. Words that are run together still count.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts.
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\s{_UNSPACED},;|\u2014\u200b]|(?<=\d),(?=\d))+")
# What libraries put in every file's properties.
_BOILERPLATE = re.compile(r"python-(docx|pptx)|^(Word Document|PowerPoint Presentation|openpyxl)$")
_REMARKS = re.compile(r"(?i)comment[^/]*\.xml$|/notesSlide\d*\.xml$|/charts/chart\d*\.xml$")


@dataclass
class Content:
    lines: list[str] = field(default_factory=list)  # A table's row has tabs between its cells.
    headings: list[str] = field(default_factory=list)  # Those that are marked as such.
    prominent: list[str] = field(default_factory=list)  # Lines that may pass for headings.
    unseen: list[str] = field(default_factory=list)  # Hidden text, comments, notes and the like.
    links: list[str] = field(default_factory=list)
    pages: int | None = None  # Or slides.
    markup: str | None = None  # Markdown or HTML as it was written, without its comments.
    why_incomplete: str | None = None  # If some text is not known. To follow the file's name.

    @property
    def text(self) -> str:
        """What a reader sees."""
        return "\n".join(self.lines)

    @property
    def everything(self) -> str:
        """All that is handed over. No phrase runs from one unseen piece into the next."""
        return "\n\u2029\0\n".join([self.text, *self.unseen, *self.links])

    @property
    def words(self) -> int:
        words = (word for word in _WORD.findall(self.text) if any(map(str.isalnum, word)))
        return sum(1 + len(word) // _LONG_WORD * ("://" not in word[:10]) for word in words)

    def for_a_model(self) -> str:
        """With its markup, which shows a model the layout."""
        if self.why_incomplete:
            raise CannotRead(self.why_incomplete)
        return self.text if self.markup is None else self.markup


def look_alike(colour: str, other: str) -> bool:
    """Both are such as FFFFFF."""
    if not re.fullmatch("[0-9A-Fa-f]{12}", colour + other):
        return False
    pairs = zip(bytes.fromhex(colour), bytes.fromhex(other), strict=True)
    return all(abs(first - second) < FAINT for first, second in pairs)


def add_unseen(archive: zipfile.ZipFile, content: Content) -> None:
    """What any Office file may carry: comments, notes, alt text, links, properties."""
    for name in archive.namelist():
        part = Part(archive, name)
        if name.endswith(".rels"):
            links = part.xml()
            content.links += [one.get("Target", "") for one in links if one.get("TargetMode")]
        elif name in ("docProps/core.xml", "docProps/custom.xml"):
            properties = part.xml().iter(
                *("{*}title", "{*}subject", "{*}description", "{*}keywords", "{*}lpwstr"),
                *("{*}creator", "{*}category"),
            )
            texts = (one.text or "" for one in properties)
            content.unseen += [text for text in texts if not _BOILERPLATE.search(text)]
        elif _REMARKS.search(name):
            content.unseen += paragraphs_of(part.xml())
