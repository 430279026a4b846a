"""Keeps keys, this machine's folders and copies of references out of the report."""

import html
import re
from collections.abc import Sequence
from pathlib import Path

from worktrial.core.tree import Entry
from worktrial.results.publishing import Publication
from worktrial.viewer.files import file_within

_TEXT = re.compile(r"<style>.*?</style>|(?<=>)([^<]+)", re.DOTALL)


class Redactor:
    def __init__(self, publication: Publication, paths: Sequence[Path]) -> None:
        self.publication = publication
        plans = publication.loaded.plans
        projects = [Path.cwd(), *(Path(plan.base) for plan in plans)]
        projects += [path.parent for path in paths]
        folders = {Path.home(): "~/"} | dict.fromkeys(projects, "")
        # A short one, such as /tmp, tells nothing, and the sandbox has its own.
        self._folders = {
            f"{folder}/": folders[folder]
            for folder in sorted(folders, key=lambda folder: -len(folder.parts))
            if folder.is_absolute() and len(folder.parts) > 2
        }
        listed = (files for p in plans if p.recipe for files in p.recipe.task_files.values())
        self._references = {
            digest for files in listed for name, digest in files.items() if "reference/" in name
        }

    def is_a_reference(self, folder: Path | None, name: str) -> bool:
        return Entry(name, file_within(folder, name), False).sha256 in self._references

    def page(self, page: str) -> str:
        """The last pass, over all its text, wherever that came from."""
        return _TEXT.sub(lambda found: self._text(found[1]) if found[1] else found[0], page)

    def _text(self, escaped: str) -> str:
        text = before = html.unescape(escaped)
        for folder, short in self._folders.items():
            text = text.replace(folder, short)
        text = self.publication.clean(text)
        return escaped if text == before else html.escape(text)
