"""Each check marks exactly the mistakes that were planted, and those make up its score.

A planter knows where it wrote each thing, and takes nothing from the check's code.
"""

import contextlib
import datetime
import io
import json
import random
import sqlite3

import docx
import numpy as np
import openpyxl
import pytest
from openpyxl.utils import get_column_letter
from PIL import Image
from support import write
from support.checks import judge, judge_folder, saved, workbook

from worktrial.core.marks import MAX_MARKS
from worktrial.core.records import PASS_MARK
from worktrial.core.revisions import CHECKS_WITH_MARKS

SEEDS = range(30)
COLUMNS = ["id", "day", "net", "note"]


def places(verdict, *parts, of="at"):
    """Each mark's kind with these parts of its place."""
    located = ((mark.kind, getattr(mark, of)) for mark in verdict.marks)
    found = [(kind, *(getattr(at, part) for part in parts)) for kind, at in located if at]
    return sorted(found, key=repr)


def same(planted):
    return sorted(planted, key=repr)


def some(rng, items, most=2):
    """They are taken out of `items`, so that no two mistakes meet."""
    chosen = rng.sample(items, min(len(items), rng.randint(0, most)))
    items[:] = [item for item in items if item not in chosen]
    return chosen


def invoices(rng):
    day = datetime.date(2026, 3, 13)
    return [
        [f"INV-{n}", day + datetime.timedelta(n), round(100 * n + rng.uniform(1, 9), 2), f"by {n}"]
        for n in range(rng.randint(8, 14))
    ]


def spoiled(rng, right):
    """Rows, each with its place in the reference and its wrong columns. Then the missing ones."""
    free = list(range(len(right)))
    missing, wrong, rows = some(rng, free), some(rng, free, 3), []
    for place, (key, *cells) in enumerate(right):
        bad = rng.sample([1, 2, 3], rng.randint(1, 3)) if place in wrong else []
        other = [cells[0] + datetime.timedelta(40), cells[1] + 7, "by nobody"]
        own = [other[n] if n + 1 in bad else cell for n, cell in enumerate(cells)]
        rows += [([key, *own], place, bad)] * (place not in missing)
    for n in range(rng.randint(0, 2)):
        rows.insert(rng.randint(0, len(rows)), ([f"X-{n}", right[0][1], 5000.5 + n, "?"], None, []))
    return rows, missing


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def laid_out(rng, rows, is_xlsx):
    """The file, each row's line in it, and each column's number. All of it changes no score."""
    names = [*COLUMNS, "remark"]
    rng.shuffle(names)
    top = [*[["Open invoices"], []][: rng.randint(0, 2)], names]
    is_german = rng.random() < 0.5
    table, lines, line = list(top), [], len(top)
    for (key, day, net, note), _, _ in rows:
        near, remark = round(net + rng.choice([0, 0.004]), 3), rng.choice(["ok", "two\nlines"])
        cells = {"id": key, "day": day, "net": near, "note": note, "remark": remark}
        if not is_xlsx:
            cells["remark"] = f'"{remark}"'
            line += remark.count("\n")
        if is_german and not is_xlsx:
            cells |= {"day": f"{day:%d.%m.%Y}", "net": f"{near:.4f}".replace(".", ",")}
        table.append([cells[name] for name in names])
        lines.append(line := line + 1)
    columns = [names.index(name) + 1 for name in COLUMNS]
    if not is_xlsx:
        text = "".join(",;"[is_german].join(map(str, row)) + "\n" for row in table)
        return text, lines, columns
    book = openpyxl.load_workbook(io.BytesIO(workbook(Notes=[["See the other"]], Offen=table)))
    if rng.random() < 0.5:
        book["Offen"].column_dimensions[get_column_letter(names.index("remark") + 1)].hidden = True
    return saved(book), lines, columns


def table(rng, folder):
    right, is_xlsx, has_key = invoices(rng), rng.random() < 0.5, rng.random() < 0.7
    rows, missing = spoiled(rng, right)
    rng.shuffle(rows)
    output, lines, columns = laid_out(rng, rows, is_xlsx)
    name, sheet = ("a.xlsx", "Offen") if is_xlsx else ("a.csv", None)
    write(folder, {"reference/r.csv": as_csv([COLUMNS, *right]), f"output/{name}": output})
    settings = {"key": ["id"] * has_key, "tolerance": {"net": 0.01}}
    verdict = judge_folder(folder, "table", output=name, reference="r.csv", **settings)

    own = [("missing", name, sheet, None, None)] * len(missing)
    theirs = [("missing", "r.csv", place + 2, None) for place in missing]
    for (_, place, bad), line in zip(rows, lines, strict=True):
        if place is None or (bad and not has_key):
            own.append(("extra", name, sheet, line, None))
        if bad and has_key:
            own += [("wrong", name, sheet, line, columns[n]) for n in bad]
            theirs += [("wrong", "r.csv", place + 2, n + 1) for n in bad]
        elif bad:  # Without a key, nothing says which row it was meant to be.
            own.append(("missing", name, sheet, None, None))
            theirs.append(("missing", "r.csv", place + 2, None))
    assert places(verdict, "file", "sheet", "line", "column") == same(own)
    assert places(verdict, "file", "line", "column", of="reference") == same(theirs)
    lost = {m.reference.line for m in verdict.marks if m.kind != "extra"}
    extra = sum(m.kind == "extra" for m in verdict.marks) - (0 if has_key else len(lost))
    return verdict, (len(right) - len(lost)) / (len(right) + max(extra, 0))


def ordered_table(rng, folder):
    right = invoices(rng)
    rows, start = list(right), rng.randrange(len(right))
    # Past at least two others, so that it is plain which row has moved.
    end = rng.choice([n for n in range(len(right)) if abs(n - start) != 1])
    rows.insert(end, rows.pop(start))
    reference, output = (as_csv([COLUMNS, *one]) for one in (right, rows))
    key = rng.choice([[], ["id"]])
    verdict = judge(folder, "table", reference, output, "a.csv", key=key, ordered=True)
    assert places(verdict, "line") == [("out_of_order", end + 2)] * (start != end)
    assert places(verdict, "line", of="reference") == [("out_of_order", start + 2)] * (start != end)
    return verdict, 1 - len(verdict.marks) / len(right)


def ordered_table_of_equal_rows(rng, folder):
    right = [["north", 1.5], ["south", 2.5]] * rng.randint(4, 8)
    wrong = some(rng, list(range(len(right))), 1)
    rows = [["west", 9.5] if n in wrong else row for n, row in enumerate(right)]
    reference, output = (as_csv([["area", "net"], *one]) for one in (right, rows))
    verdict = judge(folder, "table", reference, output, "a.csv", ordered=True)
    assert places(verdict, "line") == same(
        place for n in wrong for place in (("extra", n + 2), ("missing", None))
    )
    assert places(verdict, "line", of="reference") == [("missing", n + 2) for n in wrong]
    return verdict, 1 - len(wrong) / len(right)


def model(rng, folder):
    right = {
        sheet: [[f"item {n}", rng.randint(2, 99) + 0.5, f"=B{n}*2"] for n in range(1, 7)]
        for sheet in ("Costs", "Sales")
    }
    given = workbook(**{name.upper(): rows for name, rows in right.items()})
    book, planted = openpyxl.load_workbook(io.BytesIO(given)), []
    for sheet in book:
        free = list(range(1, 7))
        for row in some(rng, free, 3):
            twice = 2 * sheet.cell(row, 2).value
            kind, column, value = rng.choice(
                [
                    ("wrong", 3, f"=B{row}*3"),
                    ("wrong", 1, "another"),
                    ("typed", 3, twice),
                    ("typed", 3, f"={twice}+0*B{row}"),
                    ("missing", 1, None),
                    ("extra", 5, "stray"),
                ]
            )
            sheet.cell(row, column).value = value
            planted.append((kind, sheet.title, row, column))
        for row in some(rng, free, 1):
            sheet.row_dimensions[row].hidden = True
            planted += [("hidden", sheet.title, row, column) for column in (1, 2, 3)]
    verdict = judge(folder, "workbook", workbook(**right), saved(book), "a.xlsx", formulas=True)
    assert places(verdict, "sheet", "line", "column") == same(planted)
    theirs = [(kind, sheet.title(), *cell) for kind, sheet, *cell in planted]
    assert places(verdict, "sheet", "line", "column", of="reference") == same(theirs)
    extra = sum(mark.kind == "extra" for mark in verdict.marks)
    return verdict, (36 - len(verdict.marks) + extra) / (36 + extra)


def spoiled_text(rng):
    """The right text, another, and the places of its mistakes in each."""
    right = [f"entry {n}" if n % 4 else "---" for n in range(1, rng.randint(12, 30))]
    at_fault = some(rng, list(range(1, len(right), 4)), 4)  # Apart, and never the first.
    lines, own, theirs = [""] * rng.randint(0, 2), [], []
    for place, line in enumerate(right):
        kind = rng.choice(["wrong", "missing", "extra"]) if place in at_fault else None
        own += [(kind, len(lines) + 1)] * bool(kind)
        theirs += [(kind, place + 1)] * (kind in ("wrong", "missing"))
        changed = {"wrong": [f"{line}!"], "missing": [], "extra": [f"stray {place}", line]}
        lines += changed.get(kind, [line + rng.choice(["", "  "])])
    return "\n".join(right), rng.choice(["\n", "\r\n"]).join(lines), own, theirs


def text(rng, folder):
    reference, output, own, theirs = spoiled_text(rng)
    verdict = judge(folder, "text", reference, output)
    assert places(verdict, "line") == same(own)
    assert places(verdict, "line", of="reference") == same(theirs)
    assert not own or verdict.reason.startswith(f"line {own[0][1]}: ")
    return verdict, float(not verdict.marks)


def phrases(rng, folder, kind="text", name="a.txt"):
    wanted, banned = [f"{n}.50 is due" for n in range(11, 16)], ["secret", "draft", "4,100"]
    absent, told = some(rng, list(wanted)), some(rng, list(banned))
    lines = [f"We find {one} here." for one in wanted + told if one not in absent]
    lines += ["Drafty secretaries owe 14,100."]
    rng.shuffle(lines)
    output = "\n".join(lines)
    if name.endswith(".docx"):
        document = docx.Document()
        for line in lines:
            document.add_paragraph(line)
        document.save(data := io.BytesIO())
        output = data.getvalue()
    verdict = judge(folder, kind, None, output, name, contains=wanted, excludes=banned)
    planted = [("extra", lines.index(f"We find {one} here.") + 1) for one in told]
    assert places(verdict, "line") == same(planted + [("missing", None)] * len(absent))
    assert {mark.expected or mark.got for mark in verdict.marks} == {*absent, *told}
    return verdict, (5 - len(absent)) / (5 + len(told))


def document(rng, folder):
    return phrases(rng, folder, "document", rng.choice(["a.md", "a.docx"]))


def number(rng, folder):
    off, above = rng.choice([0, 0.004, 1, -30]), rng.randint(0, 3)
    output = "\n".join([*["As of 2026-03-12", "", "Sums"][:above], f"Total: {12 + off}", "Thanks"])
    verdict = judge(folder, "number", "\n12\n", output, tolerance=0.01)
    assert places(verdict, "line") == [("wrong", above + 1)] * (abs(off) >= 1)
    assert places(verdict, "line", of="reference") == [("wrong", 2)] * (abs(off) >= 1)
    return verdict, float(not verdict.marks)


def json_values(rng, folder):
    items = [{"sku": f'a"{n}:', "net": 100.5 + n, "qty": 200 + n} for n in range(6)]
    right, is_unordered = {"items": items, "name": "[x]"}, rng.random() < 0.5
    given = [dict(item) for item in items]
    order = rng.sample(range(6), 6) if is_unordered else list(range(6))
    own, theirs, tokens = [], [], []
    for n in some(rng, list(range(6)), 4):
        kind, at = rng.choice(["wrong", "missing", "extra"]), f"ITEMS.{order.index(n)}"
        if kind == "missing":
            del given[n]["qty"]
        else:
            given[n]["net" if kind == "wrong" else "odd"] = 7000.25 + n
            tokens.append(str(7000.25 + n))
        own.append((kind, at + {"wrong": ".net", "extra": ".odd", "missing": ""}[kind]))
        theirs += [(kind, f"items.{n}.{'net' if kind == 'wrong' else 'qty'}")] * (kind != "extra")
    whole = {"name": "[x]", "ITEMS": [given[n] for n in order]}
    output = rng.choice(["{}", "Here:\n```json\n{}\n```\n"])
    output = output.format(json.dumps(whole, indent=rng.choice([None, 2])))
    verdict = judge(folder, "json", json.dumps(right), output, unordered=is_unordered)
    assert places(verdict, "path") == same(own)
    assert places(verdict, "path", of="reference") == same(theirs)
    spanned = (mark.at for mark in verdict.marks if mark.at.span)
    assert sorted(output.split("\n")[at.line - 1][slice(*at.span)] for at in spanned) == sorted(
        tokens
    )
    return verdict, (19 - len(theirs)) / (19 + len(own) - len(theirs))


def json_items(rng, folder):
    right = [f"name {n}" for n in range(8)]
    given, at, is_longer = list(right), rng.randrange(8), rng.random() < 0.5
    given[at : at + (not is_longer)] = ["stray"] * is_longer
    reference, output = (json.dumps({"a": {"b": one}}, indent=1) for one in (right, given))
    verdict = judge(folder, "json", reference, output, fields=["a.b"])
    if is_longer:
        assert places(verdict, "path", "line") == [("extra", f"a.b.{at}", at + 4)]
    else:
        assert places(verdict, "path", "line", of="reference") == [("missing", f"a.b.{at}", at + 4)]
    return verdict, 8 / 9 if is_longer else 7 / 8


def database(path, rows):
    path.parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(path)) as made, made:
        made.execute("CREATE TABLE due (id TEXT PRIMARY KEY, day TEXT, net REAL, note TEXT)")
        made.executemany("INSERT INTO due VALUES (?, ?, ?, ?)", [list(map(str, r)) for r in rows])


def sqlite(rng, folder):
    rows, missing = spoiled(rng, right := invoices(rng))
    database(folder / "reference/a.db", right)
    database(folder / "output/a.db", [cells for cells, _, _ in rows])
    verdict = judge_folder(folder, "sqlite", output="a.db")
    extra = [("extra", n, None) for n, (_, place, _) in enumerate(rows, 1) if place is None]
    wrong = [("wrong", n, at + 1) for n, (_, _, bad) in enumerate(rows, 1) for at in bad]
    own = extra + wrong + [("missing", None, None)] * len(missing)
    assert places(verdict, "line", "column") == same(own)
    assert {m.reference.line - 1 for m in verdict.marks if m.kind == "missing"} == {*missing}
    lost = len({line for _, line, _ in wrong}) + len(missing)
    return verdict, (len(right) - lost) / (len(right) + len(extra))


def array(rng, folder):
    right = np.arange(24).reshape(2, 3, 4) + 0.5
    given, wrong = right + 0.004, some(rng, list(np.ndindex(right.shape)), 5)
    for index in wrong:
        given[index] = rng.choice([-1, np.nan])
    files = [io.BytesIO(), io.BytesIO()]
    for file, values in zip(files, (right, given), strict=True):
        np.save(file, values)
    verdict = judge(folder, "array", *(file.getvalue() for file in files), tolerance=0.01)
    assert places(verdict, "path") == same(("wrong", str(list(index))) for index in wrong)
    return verdict, 1 - len(verdict.marks) / 24


def files(rng, folder):
    planted = []
    for n in range(5):
        reference, output, own, _ = spoiled_text(rng)
        name, kind = f"part {n}/a.txt", rng.choice(["missing", "wrong", "lines", "right"])
        output = {"missing": None, "wrong": b"\0\1", "lines": output, "right": reference}[kind]
        write(folder, {f"reference/want/{name}": reference})
        write(folder, {f"output/out/{name}": output} if output else {})
        marks = {"lines": own, "right": []}.get(kind, [(kind, None)])
        planted += [(mistake, f"out/{name}", line) for mistake, line in marks]
    lost, extra = len({name for _, name, _ in planted}), rng.randint(0, 1)
    write(folder, {"output/out/stray": "x"} if extra else {})
    verdict = judge_folder(folder, "files", output="out", reference="want")
    assert places(verdict, "file", "line") == same(planted + [("extra", "out/stray", None)] * extra)
    return verdict, (5 - lost) / (5 + extra)


def image(rng, folder):
    right = np.full((90, 120, 3), 255, np.uint8)
    right[:40] = 20  # What a blank picture would get wrong.
    given, boxes = right - 3, []
    for left, top in some(rng, [(x, y) for x in range(0, 120, 30) for y in (0, 30, 60)], 4):
        x, y, across, down = (
            left + rng.randrange(9),
            top + rng.randrange(9),
            *rng.sample(range(1, 12), 2),
        )
        given[y : y + down, x : x + across] = 128
        boxes.append(("wrong", (x, y, across, down)))
    pictures = (saved(Image.fromarray(one), format="PNG") for one in (right, given))
    verdict = judge(folder, "image", *pictures, tolerance=5)
    assert places(verdict, "box") == same(boxes)
    return verdict, 1 - sum(mark.at.box[2] * mark.at.box[3] for mark in verdict.marks) / (40 * 120)


PLANTERS = {
    "array": [array],
    "document": [document],
    "files": [files],
    "image": [image],
    "json": [json_values, json_items],
    "number": [number],
    "sqlite": [sqlite],
    "table": [table, ordered_table, ordered_table_of_equal_rows],
    "text": [text, phrases],
    "workbook": [model],
}


@pytest.mark.parametrize("plant", [one for kind in CHECKS_WITH_MARKS for one in PLANTERS[kind]])
def test_the_marks_are_the_planted_mistakes_and_make_up_the_score(plant, tmp_path):
    marked = 0
    for seed in SEEDS:
        verdict, score = plant(random.Random(seed), tmp_path / str(seed))
        assert verdict.score == pytest.approx(min(score, PASS_MARK) if verdict.marks else 1), seed
        assert (verdict.score == 1) == (not verdict.marks) and not verdict.more_marks, seed
        if verdict.marks and plant not in (text, files):  # Their reasons go by position.
            assert verdict.marks[0].message in verdict.reason, seed
        marked += bool(verdict.marks)
    assert marked >= len(SEEDS) / 3


def numbered(form, shift):
    return "".join(form.format(n, n + shift) for n in range(2000))


@pytest.mark.parametrize(
    ("kind", "content", "count", "settings"),
    [
        ("table", lambda by: "id,a,b\n" + numbered("k{0},{1},{1}\n", by), 4000, {"key": "id"}),
        ("text", lambda by: numbered("{0} is {1}\n", by), 2000, {}),
        ("json", lambda by: "[" + numbered("{1},", by)[:-1] + "]", 2000, {}),
        ("array", lambda by: numbered("{1}\n", by), 2000, {}),
        ("workbook", lambda by: workbook(A=[[n + by] for n in range(2000)]), 2000, {}),
    ],
)
def test_past_the_limit_mistakes_are_counted(tmp_path, kind, content, count, settings):
    verdict = judge(tmp_path, kind, content(0), content(0.5), **settings)
    assert (len(verdict.marks), verdict.more_marks) == (MAX_MARKS, count - MAX_MARKS)


def test_one_bad_file_does_not_hide_another(tmp_path):
    right = numbered("{0} is {1}\n", 0)
    write(tmp_path / "reference", {"a": right, "b": "yes"})
    write(tmp_path / "output", {"a": numbered("{0} is {1}\n", 1), "b": "no"})
    verdict = judge_folder(tmp_path, "files")
    assert verdict.marks[-1].at.file == "b" and len(verdict.marks) + verdict.more_marks == 2001
