"""`task new`: from good files to a sound task."""

import io
import json
from datetime import date

import docx
import openpyxl
import pytest
import yaml
from PIL import Image
from support import command, scores, write
from support.checks import judge_folder, saved, workbook

from worktrial.authoring.proposals import proposals_for

ROWS = [["Invoice", "Due", "Status", "Total"]] + [
    [f"INV-{n}", date(2026, 3, n), "open" if n % 2 else "paid", f"={n}*10/3"] for n in range(1, 7)
]
GOOD = workbook(
    {"D": "#,##0.00"}, Open=ROWS, Summary=[["Owed", "=SUM(Open!D2:D7)/9"], ["Count", 6]]
)
NEW = ["task", "new", "tasks/a", "--input", "given", "--instruction", "Work out what is open."]


def checks_of(project):
    return yaml.safe_load((project.root / "tasks/a/task.yaml").read_text())["checks"]


def test_three_commands_lead_from_a_good_workbook_to_a_first_run(project):
    write(project.root, {"given/ledger.csv": "a,b\n1,2\n", "given/good.xlsx": GOOD})
    project.cli(*NEW, "--deliverable", "given/good.xlsx")
    assert [path.name for path in project.root.glob("tasks/a/input/*")] == ["ledger.csv"]
    table, summary = checks_of(project)
    assert (table["key"], table["tolerance"]) == ("Invoice", {"Total": 0.01})
    assert summary["cells"] == ["Summary!B1", "Summary!B2"]
    assert (
        "`Status` is one of `open`, `paid`" in (project.root / "tasks/a/instruction.md").read_text()
    )
    project.cli("task", "check", "tasks/a")

    # What an agent might make of the instruction: typed, rounded and in another order.
    typed = [[*row[:3], round(int(row[0][4:]) * 10 / 3, 2)] for row in ROWS[:0:-1]]
    made = workbook(Summary=[["Owed", 70 / 9], ["Count", 6]], Open=[ROWS[0], *typed])
    write(project.root, {"mine/good.xlsx": made})
    agent = command("cp $WORKTRIAL_AGENT/good.xlsx output/", files="mine")
    assert scores(project.run("oracle", "noop", agent)) == {"oracle": 1, "noop": 0, "agent": 1}


def test_each_kind_of_deliverable_gets_its_check_and_the_task_is_sound(project):
    (memo := docx.Document()).add_paragraph("Dispute INV-204, for 1,181.50.")
    (chart := Image.new("RGB", (9, 9), "white")).paste("red", (0, 0, 4, 4))
    good = {
        "rows.csv": "Region;Month;Sales\nN;Jan;1,5\nN;Feb;2,25\nS;Jan;3\n",
        "facts.json": json.dumps({"mean": 2.25, "names": ["a", "b"]}),
        "total.txt": "8841.27\n",
        "verdict.txt": "reject\n",
        "memo.docx": saved(memo),
        "chart.png": saved(chart, format="PNG"),
        "filed/a/b.txt": "x",
    }
    write(write(project.root, {"given/notes.txt": "hello"}) / "good", good)
    project.cli(*NEW, *(f"--deliverable=good/{name.partition('/')[0]}" for name in good))
    checks = checks_of(project)
    kinds = ["table", "json", "number", "text", "document", "image", "files"]
    assert [check["type"] for check in checks] == kinds
    assert (checks[0]["key"], checks[4]["contains"]) == (
        ["Region", "Month"],
        ["INV-204", "1,181.50"],
    )
    project.cli("task", "check", "tasks/a")


@pytest.mark.parametrize("other", ["INV-205,20.25\n", ""])
def test_a_memo_of_facts_from_the_input_is_not_passed_by_pasting_that(project, other):
    ledger = f"invoice,amount billed\nINV-204,1181.50\n{other}"
    write(project.root, {"given/a.csv": ledger, "memo.md": "Dispute INV-204, for 1,181.50."})
    project.cli(*NEW, "--deliverable", "memo.md")
    project.cli("task", "check", "tasks/a")
    rows = scores(project.run("oracle", command("cp input/a.csv output/memo.md")))
    assert rows["oracle"] == 1 > rows["agent"]


@pytest.mark.parametrize("mode", ["L", "I;16"])
def test_the_check_proposed_for_a_mask_gives_a_blank_picture_nothing(tmp_path, mode):
    (mask := Image.new(mode, (9, 9))).putpixel((1, 1), 2)
    blank = saved(Image.new(mode, (9, 9)), format="PNG")
    write(tmp_path, {"reference/a.png": saved(mask, format="PNG"), "output/a.png": blank})
    [proposal] = proposals_for(tmp_path / "reference/a.png", "a.png")
    assert judge_folder(tmp_path, proposal.check.pop("type"), **proposal.check).score == 0


HEADER, BODY = ["Region", "Item", "Owed"], [["N", "a", 1.5], ["N", "b", 2.25], ["S", "c", 9]]


@pytest.mark.parametrize(
    "rows",
    [
        [["Owed"], ["Prepared by", "Accounts"], [], HEADER, *BODY],
        [["Who", None, "Amounts"], HEADER, *BODY],
        [[], *([None, *row] for row in (["Owed"], HEADER, *BODY))],
        [HEADER, *BODY, [], ["Taken from the ledger"], ["Source: us"]],
        [HEADER, BODY[0], [None, *BODY[1][1:]], BODY[2]],
    ],
    ids=["subtitle", "two headers", "margin", "notes", "merged"],
)
def test_a_sheet_as_people_lay_it_out_asks_only_for_its_table(tmp_path, rows):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Open=rows)))
    if rows[2][:2] == [None, "b"]:
        book.active.merge_cells("A2:A3")
    write(
        tmp_path, {"reference/a.xlsx": saved(book), "output/a.xlsx": workbook(Open=[HEADER, *BODY])}
    )
    [proposal] = proposals_for(tmp_path / "reference/a.xlsx", "a.xlsx")
    assert "the columns `Region`, `Item`, `Owed`." in proposal.demand
    assert judge_folder(tmp_path, proposal.check.pop("type"), **proposal.check).score == 1


def test_a_column_of_unlike_figures_gets_the_finest_tolerance(tmp_path):
    book = workbook({"B": "0"}, Key=[["Figure", 2026], ["Churn", 0.031], ["Customers", 412]])
    [proposal] = proposals_for(write(tmp_path, {"a.xlsx": book}) / "a.xlsx", "a.xlsx")
    assert proposal.check["tolerance"] == {"2026": 0.001}


def test_where_the_work_is_to_correct_a_file_handing_it_back_earns_nothing(project):
    clean = "id,n\n" + "".join(f"r{n},{n}\n" for n in range(6))
    write(project.root, {"given/raw.csv": clean.replace("r3,3", "r3,33"), "clean.csv": clean})
    project.cli(*NEW, "--deliverable", "clean.csv")
    project.cli("task", "check", "tasks/a")
    assert scores(project.run(command("cp input/raw.csv output/clean.csv"))) == {"agent": 0}


def test_the_example_is_sound_and_an_unwritten_instruction_is_not(project):
    project.cli("task", "new", "tasks/example")
    project.cli("task", "check", "tasks/example")
    write(project.root, {"total.txt": "12"})
    project.cli("task", "new", "tasks/b", "--deliverable", "total.txt")
    assert "still has its TODO" in project.cli("task", "check", "tasks/b", status=1).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["given"], "is there already"),
        (["t", "--input", "given"], "give a good result too"),
        (["t", "--deliverable", "absent.csv"], "there is no absent.csv"),
        (["t", "--deliverable", "given/a.xlsx"], "given/a.xlsx: is not an xlsx workbook"),
        (["t", "--deliverable", "given/a.bin"], "Grade it with a script"),
        (["given/t", "--input", "given", "--deliverable", "given/a.bin"], "would be inside it"),
    ],
)
def test_a_refusal_leaves_nothing_behind(files, arguments, message):
    write(files.root, {"given/a.xlsx": "text", "given/a.bin": b"\0\1"})
    assert message in files.cli("task", "new", *arguments, status=2).stderr
    assert len(list(files.root.rglob("*"))) == 3
