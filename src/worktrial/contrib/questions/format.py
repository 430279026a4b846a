"""The task format `questions`: a file or a folder of question files, here or at a URL."""

import os
from pathlib import Path

from worktrial.contrib.questions.rows import QUESTION_SUFFIXES
from worktrial.contrib.questions.sets import QuestionSets
from worktrial.contrib.questions.settings import Columns
from worktrial.core.plan import QUESTIONS
from worktrial.tasks.format import FoundTask, Search, Source


class QuestionsFormat:
    settings_model = Columns
    source_in_words = f"a question file ({', '.join(QUESTION_SUFFIXES)})"

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._sets: QuestionSets | None = None

    def tasks_in(self, source: Source, search: Search) -> list[FoundTask] | None:
        is_file = isinstance(source, Path) and not os.path.isdir(source)
        if is_file and Path(source).suffix.lower() not in QUESTION_SUFFIXES:
            return None
        self._sets = self._sets or QuestionSets(self._columns, search)
        path, questions = self._sets.read(source)
        return [
            FoundTask(q.id, path, QUESTIONS, q, url=q.url, problems=q.problems) for q in questions
        ]

    def finish(self) -> None:
        if self._sets:
            self._sets.finish()
