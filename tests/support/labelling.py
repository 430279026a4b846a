"""Runs that people can label, and their sheets."""

import csv
import io

import docx
import pptx
from PIL import Image
from support import command, write
from support.checks import saved, workbook
from support.viewer import WrittenRun, picture

from worktrial.core.records import CriterionResult

SYSTEMS = ("marten", "osprey")
RUBRIC = ["Gives the total", "Says where it comes from", {"text": "Invents a figure", "weight": -1}]
KINDS = ("md", "txt", "csv", "html", "json", "png", "pdf", "docx", "xlsx", "pptx")


def deliverable(kind, words):
    if kind == "docx":
        (document := docx.Document()).add_paragraph(words)
        return saved(document)
    if kind == "pptx":
        deck = pptx.Presentation()
        deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = words
        return saved(deck)
    if kind == "pdf":
        return saved(Image.open(io.BytesIO(picture())), format="PDF")
    return {
        "png": picture(),
        "xlsx": workbook(Totals=[["what", "sum"], [words, 4217]]),
        "csv": f'what,sum\n"{words}",4217\n',
        "html": f"<h1>Totals</h1><p>{words}</p>",
        "json": f'{{"note": "{words}"}}',
    }.get(kind, f"=1+1 is no total.\n\n{words}\n")


def mixed_run(project):
    """Twenty trials that wait for people: two systems, each of which signs ten kinds of file."""
    for kind in KINDS:
        check = {"type": "human", "output": f"memo.{kind}", "rubric": RUBRIC}
        project.task(f"total-{kind}", checks=[check])
        for n, name in enumerate(SYSTEMS):
            content = deliverable(kind, f"The total is 4217, says {name}.")
            write(project.root / "agent", {f"{n}.{kind}": content})
    copy = 'for f in $WORKTRIAL_AGENT/{}.*; do cp "$f" "output/memo.${{f##*.}}"; done'
    agents = [command(copy.format(n), name, files="agent") for n, name in enumerate(SYSTEMS)]
    return project.run(*agents, status=1)


def judged_run(path, systems=SYSTEMS, tasks=40, rubric=("Is right", "Is short")):
    """Written straight into the store."""
    run = WrittenRun(path, systems, [f"task-{n}" for n in range(tasks)])
    for system, task, _ in run.trials:
        run.finish(system, task, 1, files={"answer.txt": f"{system} on {task}", "own.log": "x"})
        judge(run, system, task, rubric)
    return run


def judge(run, system, task, rubric):
    criteria = [CriterionResult(text=t, met=True, reason="sound", quote="on task") for t in rubric]
    about = {"criteria": criteria, "output": "answer.txt", "deterministic": False}
    run.grade(system, task, 1, reason="sound", name="read", **about)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_rows(path, rows, encoding="utf-8", **how):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **how)
        writer.writeheader()
        writer.writerows(rows)


def label_by_sheet(project, name, verdict, *flags):
    """`verdict` takes a row. Returns the rows that were asked."""
    sheet = project.root / "sheet.csv"
    project.cli("label", project.out, "--export", sheet, "--name", name, *flags)
    rows = rows_of(sheet)
    save_rows(sheet, [row | {"verdict": verdict(row)} for row in rows])
    project.cli("label", project.out, "--import", sheet)
    sheet.unlink()
    return rows
