"""A file as a model is shown it: its text, and its pages as images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from worktrial.core.errors import first_few
from worktrial.core.picture import Picture
from worktrial.core.task import Submission
from worktrial.files.documents import DOCUMENTS, MAX_BYTES, PICTURES, WORKBOOKS, content_of
from worktrial.files.errors import CannotRead
from worktrial.files.pages import has_drawings, pictures_of
from worktrial.grading.outputs import BadOutput, output_file
from worktrial.grading.worker import capped_call, caps_for

MAX_CHARACTERS = 200_000
MAX_PAGES = 40  # Of one piece of work, as images.


class NoWork(BadOutput):
    """There is nothing to read, so people would give it 0 too."""


@dataclass(frozen=True)
class View:
    text: str  # Empty for a picture, or a scan.
    images: Sequence[Picture] = ()
    gaps: Sequence[str] = ()  # What is not shown, and why. Each is to follow the file's name.

    def with_at_most(self, count: int, why: str) -> "View":
        if len(self.images) <= count:
            return self
        labels = first_few([image.label for image in self.images[count:]])
        gap = f"has no image of {labels}, {why}"
        return View(self.text, self.images[:count], [*self.gaps, gap])

    def labelled(self, name: str) -> list[Picture]:
        return [image._replace(label=f"{name}, {image.label}") for image in self.images]


async def view_of_output(
    submission: Submission, name: str, max_images: int = MAX_PAGES, reference_bytes: int = 0
) -> View:
    """Raises `BadOutput` for what the agent is to blame for, such as a file that cannot be drawn.

    If the view has neither text nor images, it is a picture that cannot be shown, by our fault.
    """
    if (entry := submission.files.find(name)) is None or entry.is_folder or not entry.size:
        try:
            output_file(submission, name)
        except BadOutput as absent:
            raise NoWork(str(absent)) from None
        raise NoWork(f"output/{name} has no text")
    path = output_file(submission, name, MAX_BYTES)
    view = await view_of(path, f"output/{name}", max_images, reference_bytes)
    if not (view.text or view.images or view.gaps):
        raise NoWork(f"output/{name} has no text, and shows nothing")
    return view


async def view_of(path: Path, name: str, max_images: int, reference_bytes: int = 0) -> View:
    """`name` says, by its ending, what kind of file it is. It is read under the worker's caps."""
    seconds, memory = caps_for(reference_bytes)
    read = partial(_read, path, name, max_images)
    found: Any = await capped_call(name, read, 2 * seconds, memory=memory)
    return View(found["text"], [Picture(*image) for image in found["images"]], found["gaps"])


def text_of(path: Path, name: str) -> str:
    if name.lower().endswith(PICTURES):
        return ""
    text = content_of(path, name).for_a_model().strip()
    only_sheets = name.lower().endswith(WORKBOOKS) and not re.sub(r"(?m)^\[.*\]$|\s", "", text)
    return "" if only_sheets else text


def _read(path: Path, name: str, max_images: int) -> View:
    text = text_of(path, name)
    if len(text) > MAX_CHARACTERS:
        raise BadOutput(f"{name} has more than the {MAX_CHARACTERS:,} characters judged")
    if not name.lower().endswith((*PICTURES, *DOCUMENTS, *WORKBOOKS)):
        return View(text)
    if text and not max_images:
        return View(text, gaps=["is shown as text alone"])
    try:
        images, left_out = pictures_of(path, name, max_images)
    except CannotRead as ours:
        is_empty = not text and not has_drawings(path)
        return View(text, gaps=[] if is_empty else [f"has no images, as drawing it {ours}"])
    return View(text, images, [f"has no image of {first_few(left_out)}"] if left_out else [])
