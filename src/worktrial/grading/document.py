"""The `document` check: what a document says to its reader, and how long it is."""

import re
from pathlib import Path

from pydantic import Field

from worktrial.core.check import Convention, FileCheckSettings, Words
from worktrial.core.errors import SettingError
from worktrial.core.marks import Location, Mark
from worktrial.core.records import PASS_MARK
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.files.content import SOFT_HYPHEN, Content
from worktrial.files.documents import DOCUMENTS, MARKDOWN, MAX_BYTES, WORKBOOKS, content_of
from worktrial.files.errors import CannotRead, as_input_error
from worktrial.files.markup import read_markdown
from worktrial.files.office import is_archive, unpacked_size
from worktrial.files.text import decode
from worktrial.files.xlsx import unpacked_limit
from worktrial.files.xlsx_parts import MAX_UNPACKED
from worktrial.grading import conventions
from worktrial.grading.outputs import marked, output_file, tally
from worktrial.grading.phrases import forbidden_marks, lacking, lacking_marks, plain
from worktrial.grading.worker import capped_verdict

_UNREAD = (".doc", ".odp", ".ods", ".odt", ".ppt", ".xls")
_ADDRESS = re.compile(r"://|^www\.|\.[a-z]{2,}/|\S@\S")  # Which may be where a link leads.
_NUMBERING = re.compile(r"^[^\w(]*(?:\(?(?:\d+(?:\.\d+)*[.):]?|(?:[a-z]|[ivx]+)[.)]) )?")


class DocumentSettings(FileCheckSettings):
    contains: Words = Field(default_factory=list)
    excludes: Words = Field(default_factory=list)
    headings: Words = Field(default_factory=list)
    min_words: int | None = Field(None, gt=0)
    max_words: int | None = Field(None, gt=0)
    max_pages: int | None = Field(None, gt=0)


class DocumentCheck:
    settings_model = DocumentSettings

    def __init__(self, settings: DocumentSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._phrases = list(settings.contains)
        self._size = 0
        if settings.output.lower().endswith(_UNREAD):
            raise SettingError(
                "output", "is of a kind that is not read. Ask for docx, pptx or PDF."
            )
        if settings.max_pages and not settings.output.lower().endswith((".pdf", ".pptx", ".pptm")):
            raise SettingError("max_pages", "only a PDF or slides have pages. Use max_words.")
        own_keys = DocumentSettings.model_fields.keys() - FileCheckSettings.model_fields.keys()
        if settings.reference or not settings.model_fields_set & own_keys:
            path = settings.reference_in(hidden)
            with as_input_error(path):
                is_packed = is_archive(path)
                self._size = unpacked_size(path, "a document") if is_packed else path.stat().st_size
                content = content_of(
                    path, settings.reference or settings.output, MAX_UNPACKED, units=False
                )
            pieces = (piece.strip() for line in content.lines for piece in line.split("\t"))
            if not (phrases := list(filter(None, pieces))):
                raise SettingError("reference", "has no text. Give it one phrase a line.")
            self._phrases += dict.fromkeys(phrases)

    def conventions(self) -> list[Convention]:
        settings = self._settings
        lengths = (settings.min_words, settings.max_words, settings.max_pages)
        length = Convention(what="a length", stated_by=r"\b(word|page|slide)s?\b")
        return conventions.named("heading", settings.headings) + [length] * any(lengths)

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading, self._size)

    def _compare(self, submission: Submission) -> Verdict:
        settings = self._settings
        path = output_file(submission, settings.output, MAX_BYTES + 4 * self._size)
        content = content_of(path, settings.output, unpacked_limit(self._size))
        if not content.text.strip():
            return Verdict(0.0, f"output/{settings.output} has no text that can be seen")
        absent, whole = self._absent(content), Location(file=settings.output)
        has = set(map(_heading, (*content.headings, *content.prominent)))
        absent += [
            Mark(kind="missing", message=f"no heading is {heading!r}", at=whole, expected=heading)
            for heading in settings.headings
            if _heading(heading) not in has
        ]
        text = _either_way(content.everything)
        shown = _as_shown(path, settings.output, content) if settings.excludes else ""
        breaches, marks = forbidden_marks(settings.output, text, settings.excludes, True, shown)
        lengths = self._wrong_length(content)
        marks += [Mark(kind="wrong", message=told, at=whole) for told in lengths]
        breaches += lengths
        if content.why_incomplete and not breaches and (absent or settings.excludes):
            raise CannotRead(content.why_incomplete)
        verdict = self._verdict([mark.message for mark in absent], breaches, content)
        return marked(verdict, absent + marks)

    def _verdict(self, absent: list[str], breaches: list[str], content: Content) -> Verdict:
        settings = self._settings
        if not (wanted := len(self._phrases) + len(settings.headings)):
            return Verdict(float(not breaches), "; ".join(breaches) or "keeps to the rules")
        verdict = tally(wanted - len(absent), wanted, "point", absent)
        if not breaches:
            return verdict
        score = min((wanted - len(absent)) / (wanted + len(breaches)), PASS_MARK)
        if settings.max_words:  # All of the input, pasted in, would hold every phrase.
            score *= min(1, settings.max_words / max(content.words, 1)) ** 2
        return Verdict(score, "; ".join([verdict.reason, *breaches[:3]]))

    def _absent(self, content: Content) -> list[Mark]:
        text, name = _either_way(content.text), self._settings.output
        if not (absent := lacking_marks(name, text, self._phrases, ignore_case=True)):
            return []
        # A phrase may itself be written in Markdown, or be the address of a link.
        phrases, links = [], "\n".join(content.links)
        for phrase in self._phrases:
            if self._settings.output.lower().endswith(MARKDOWN):
                rendered = read_markdown(phrase).text
                is_marked_up = re.search(r"[*_`|]|^[#>]|^- |^\d+\. |\]\(", phrase) and rendered
                if is_marked_up and not lacking(text, [rendered], ignore_case=True):
                    continue
            if not _ADDRESS.search(phrase) or lacking(links, [phrase], ignore_case=True):
                phrases.append(phrase)
        return absent if phrases == self._phrases else lacking_marks(name, text, phrases, True)

    def _wrong_length(self, content: Content) -> list[str]:
        settings, words = self._settings, content.words
        found = []
        if settings.min_words and words < settings.min_words:
            found.append(f"it has {words:,} words, expected at least {settings.min_words:,}")
        if settings.max_words and words > settings.max_words:
            found.append(f"it has {words:,} words, expected at most {settings.max_words:,}")
        if settings.max_pages and content.pages and content.pages > settings.max_pages:
            found.append(f"it has {content.pages:,} pages, expected at most {settings.max_pages:,}")
        return found


def _as_shown(path: Path, name: str, content: Content) -> str:
    """The text whose lines marks count. Those of a workbook's text are not its rows."""
    if name.lower().endswith(WORKBOOKS):
        return ""
    return content.text if name.lower().endswith(DOCUMENTS) else decode(path.read_bytes())


def _either_way(text: str) -> str:
    """A hyphen at the end of a line may belong to its word, or not."""
    return f"{text}\n\0\n{text.replace(SOFT_HYPHEN, '-')}" if SOFT_HYPHEN in text else text


def _heading(text: str) -> str:
    """Without a number or a symbol before it, or a colon after it."""
    return _NUMBERING.sub("", plain(text, ignore_case=True)).rstrip(":. ")
