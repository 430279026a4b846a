"""Runs one check on one output, and makes the files that checks read."""

import asyncio
import io
import zipfile

import openpyxl
from support import write

from worktrial.core import registry
from worktrial.core.task import Grading, Hidden, Submission
from worktrial.core.tree import Tree


def judge(folder, kind, reference, output, name="a", **settings):
    files = {f"reference/{name}": reference, f"output/{name}": output}
    write(folder, {path: content for path, content in files.items() if content is not None})
    return judge_folder(folder, kind, output=name, **settings)


def judge_folder(folder, kind, **settings):
    check_class = registry.load("check", kind)
    hidden = Hidden(Tree.scan(folder / "reference"), Tree.scan(folder / "grader"))
    check = check_class(check_class.settings_model(type=kind, **settings), hidden)
    grading = Grading(None, Submission(Tree.scan(folder / "output")), None, None, None)
    return asyncio.run(check.judge(grading))


def saved(thing, **how):
    thing.save(data := io.BytesIO(), **how)
    return data.getvalue()


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for column, number_format in (formats or {}).items():
            for cell in sheet[column]:
                cell.number_format = number_format
    return saved(book)


def with_part(archive, name, chunks):
    """A zip archive with one part rewritten, or with `chunks` of None, left out."""
    data = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(archive)) as old,
        zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for other in set(old.namelist()) - {name}:
            new.writestr(other, old.read(other))
        if chunks is not None:
            with new.open(name, "w") as part:
                part.writelines(chunks)
    return data.getvalue()


def part_of(archive, name):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return opened.read(name)
