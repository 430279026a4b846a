"""How a question file's rows differ from any other's."""

import re
from collections.abc import Sequence
from itertools import dropwhile, islice

from worktrial.plugins.files import BadFile, RowKind, Table, fold, read_table, rows_of

_MMLU_HEADER = ["question", "choice1", "choice2", "choice3", "choice4", "answer"]


def _table(text: str, wanted: Sequence[str], delimiters: Sequence[str]) -> Table:
    table = read_table(text, wanted, delimiters)
    # MMLU's files have no header: a question, four choices and a letter.
    for delimiter in delimiters:
        rows = rows_of(table.text, delimiter)
        try:
            top = list(islice(dropwhile(lambda row: not any(row[1][1:]), rows), 20))
        except BadFile:
            continue
        fits = (len(cells) > 5 and re.fullmatch("[A-D]", "".join(cells[5:])) for _, cells in top)
        if top and all(fits) and fold(top[0][1][0]) not in wanted:
            return Table(table.text, delimiter, _MMLU_HEADER, top[0][0] - 1, has_title=False)
    return table


QUESTION_ROWS = RowKind(
    "questions", '{"question": "…", "answer": "…"}', ("question", "problem"), _table
)
