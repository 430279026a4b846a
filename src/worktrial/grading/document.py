"""The `document` check: what a Word, PDF or PowerPoint file says, and how long it is."""

import re

from pydantic import Field

from worktrial.core.check import Convention, FileCheckSettings, Words
from worktrial.core.errors import SettingError
from worktrial.core.records import PASS_MARK
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.grading import conventions
from worktrial.grading.extract import MOST_BYTES, Content, content_of
from worktrial.grading.outputs import output_file, reading_reference, tally
from worktrial.grading.phrases import forbidden, lacking, plain
from worktrial.grading.worker import capped_verdict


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
        if settings.max_pages and not settings.output.lower().endswith((".pdf", ".pptx")):
            raise SettingError("max_pages", "only a PDF or slides have pages. Use max_words.")
        own_keys = DocumentSettings.model_fields.keys() - FileCheckSettings.model_fields.keys()
        if settings.reference or not settings.model_fields_set & own_keys:
            path = settings.reference_in(hidden)
            with reading_reference(path):
                lines = content_of(path, settings.reference or settings.output).lines
            if not (phrases := [line.strip() for line in lines if line.strip()]):
                raise SettingError("reference", "has no text. Give it one phrase a line.")
            self._phrases += dict.fromkeys(phrases)

    def conventions(self) -> list[Convention]:
        settings = self._settings
        lengths = (settings.min_words, settings.max_words, settings.max_pages)
        length = Convention(what="a length", stated_by=r"\b(word|page|slide)s?\b")
        return conventions.named("heading", settings.headings) + [length] * any(lengths)

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading.submission)

    def _compare(self, submission: Submission) -> Verdict:
        settings = self._settings
        content = content_of(output_file(submission, settings.output, MOST_BYTES), settings.output)
        if not content.text.strip():
            return Verdict(0.0, f"output/{settings.output} has no text")
        has = set(map(_heading, content.headings))
        absent = lacking(content.text, self._phrases, ignore_case=True)
        absent += [f"no heading is {h!r}" for h in settings.headings if _heading(h) not in has]
        breaches = forbidden(content.text, settings.excludes, ignore_case=True)
        breaches += self._wrong_length(content)
        if not (wanted := len(self._phrases) + len(settings.headings)):
            return Verdict(float(not breaches), "; ".join(breaches) or "keeps to the rules")
        verdict = tally(wanted - len(absent), wanted, "point", absent)
        if not breaches:
            return verdict
        score = min((wanted - len(absent)) / (wanted + len(breaches)), PASS_MARK)
        if settings.max_words:  # All of the input, pasted in, would hold every phrase.
            score *= min(1, settings.max_words / len(content.text.split())) ** 2
        return Verdict(score, "; ".join([verdict.reason, *breaches[:3]]))

    def _wrong_length(self, content: Content) -> list[str]:
        settings, words = self._settings, len(content.text.split())
        found = []
        if settings.min_words and words < settings.min_words:
            found.append(f"it has {words:,} words, expected at least {settings.min_words:,}")
        if settings.max_words and words > settings.max_words:
            found.append(f"it has {words:,} words, expected at most {settings.max_words:,}")
        if settings.max_pages and content.pages and content.pages > settings.max_pages:
            found.append(f"it has {content.pages:,} pages, expected at most {settings.max_pages:,}")
        return found


def _heading(text: str) -> str:
    """Without its number, or a colon after it."""
    return re.sub(r"^\d+(\.\d+)*[.)]? ", "", plain(text, ignore_case=True)).rstrip(": ")
