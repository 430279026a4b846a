"""The task format `questions`: a file or a folder of question files, here or at a URL."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from worktrial.contrib.questions.columns import named_by
from worktrial.contrib.questions.file import MAX_PROBLEMS, Question, Reading, read_questions
from worktrial.contrib.questions.settings import Columns
from worktrial.contrib.questions.tasks import OneQuestion
from worktrial.plugins import InputError, digest_of
from worktrial.plugins.files import MAX_ROWS, ROW_SUFFIXES
from worktrial.plugins.host import Entry, is_run_folder
from worktrial.plugins.records import QUESTIONS
from worktrial.plugins.tasks import FoundTask, NoTasks, Search, Source, fetch
from worktrial.plugins.text import suggest

# Each question's file within its set, and its id after the set's name, which starts with a slash.
_Read = list[tuple[str, str, Question | InputError]]


class QuestionsFormat:
    """It reads the sets of one experiment, whose ids must differ from one another."""

    settings_model = Columns
    takes_any_folder = True
    source_in_words = f"a question file ({', '.join(ROW_SUFFIXES)})"

    def __init__(self, columns: Columns) -> None:
        self._reading = Reading(columns)
        self._ids: set[str] = set()
        self._files: set[tuple[str, str]] = set()
        self._sets: dict[str, _Read] = {}

    def tasks_in(self, source: Source, search: Search) -> list[FoundTask] | None:
        url = source if isinstance(source, str) else None
        path = fetch(url, notify=search.notify) if url else Path(source)
        place, is_folder = PurePosixPath(source), os.path.isdir(path)
        if not is_folder and place.suffix.lower() not in ROW_SUFFIXES:
            if url is None:
                return None
            raise InputError(f"{url}: should be {self.source_in_words}, or a folder.")
        self._reading.of_stored_run = search.stored_names is not None
        self._reading.cautions = []
        read = self._folder(path, url) if is_folder else self._file(path, url, "")
        cautions = self._reading.cautions
        if cautions[MAX_PROBLEMS:]:
            cautions[MAX_PROBLEMS:] = [f"And {len(cautions) - MAX_PROBLEMS:,} more like those."]
        if not read:
            raise InputError(*cautions)
        self._sets[str(place)] = read
        stored = (search.stored_names or {}).get(source)
        name = stored or self._free_name(place, read, is_folder=is_folder)
        self._ids.update(name + rest for _, rest, _ in read)
        # Sets of one name share one list of files in a run's lock.
        listed = place.name
        if (name, listed) in self._files:
            listed = f"../{place.parent.name}/{place.name}"
        self._files.add((name, listed))
        files = {
            file: Entry(f"{listed}/{file}".rstrip("/"), path / file, False) for file, _, _ in read
        }
        told = tuple(cautions)
        questions = (OneQuestion(name + rest, q, files[file], url, told) for file, rest, q in read)
        return [
            FoundTask(q.id, path, QUESTIONS, q, url=url, problems=q.problems) for q in questions
        ]

    def finish(self) -> None:
        """Refuses a column that no file has, and labels questions by file if there are several."""
        reading = self._reading
        for name in named_by(reading.columns, reading.names) if reading.names else ():
            if name not in reading.names and not reading.of_stored_run:
                mend = suggest(name, reading.names.values())
                raise InputError(f"--column: no question file has a column '{name}'. {mend}")
        self._label_by_file()

    def _label_by_file(self) -> None:
        by_file: dict[str, list[Question]] = {}
        for place, read in self._sets.items():
            for file, _, question in read:
                if isinstance(question, Question):
                    by_file.setdefault(f"/{place}/{file}", []).append(question)
        if len(by_file) > 1:
            shared = os.path.commonpath(list(by_file))
            for path, questions in by_file.items():
                label = os.path.splitext(os.path.relpath(path, shared))[0]
                for question in questions:
                    question.labels.setdefault("file", label)

    def _free_name(self, place: PurePosixPath, read: _Read, *, is_folder: bool) -> str:
        """The file's stem. If an earlier set has one of those ids, its folders come first."""
        name, folders = place.name if is_folder else place.stem, list(place.parent.parts)
        while folders[1:] and any(name + rest in self._ids for _, rest, _ in read):
            name = f"{folders.pop()}-{name}"
        return name

    def _folder(self, folder: Path, url: str | None) -> _Read:
        read: _Read = []
        errors: list[InputError] = []
        files = list(_question_files(folder))
        stems = Counter(os.path.splitext(file)[0] for file in files)
        for file in files:
            stem = os.path.splitext(file)[0]
            start = f"/{file if stems[stem] > 1 else stem}"
            own = self._file(folder / file, url and f"{url}/{file}", file)
            read += [(file, start + rest, question) for _, rest, question in own]
            errors += [error for _, _, error in own if isinstance(error, InputError)]
            if len(read) > MAX_ROWS:
                raise InputError(f"{url or folder}: holds more than {MAX_ROWS:,} questions.")
            if len(errors) >= MAX_PROBLEMS:
                break
        if len(errors) == len(read):
            why = errors[0].problems if errors else ()
            raise NoTasks("Nor does it hold a question file that can be read.", *why)
        return read

    def _file(self, path: Path, url: str | None, file: str) -> _Read:
        try:
            questions = read_questions(path, self._reading, url)
        except InputError as error:
            return [(file, "", error)]
        seen: Counter[str] = Counter()
        read: _Read = []
        for question in questions:
            name = question.id or _digest(question)
            seen[name] += 1
            read.append((file, f"/{name}" + (f"-{seen[name]}" if seen[name] > 1 else ""), question))
        return read


def _digest(question: Question) -> str:
    """By what it asks and not by its row, so that adding a row reruns no other."""
    choices = [] if question.lists_choices else question.choices
    return digest_of([question.text, sorted(choices) if question.shuffled else choices])[:10]


def _question_files(top: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        if is_run_folder(Path(folder)):  # What lies there was written by agents.
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(ROW_SUFFIXES) and not name.startswith((".", "~$")):
                yield Path(folder, name).relative_to(top).as_posix()
