"""`task import`, through the command line, on files that real libraries save."""

import json
import re
import shutil
import signal
import subprocess

import openpyxl
import pytest
import yaml
from support import FIXTURES, command, require, wait_until, write
from support.manual import examples
from system.cases import past_work
from system.cases.past_work import case_row, past_cases, save_cases, save_csv, save_docx, save_xlsx

import worktrial
from worktrial.contrib.cases.reading import Reader
from worktrial.files.documents import content_of
from worktrial.files.yamlfile import read_yaml

ORDERS = "invoice,customer,amount\nA-1,Acme,1{0}.50\nA-2,Birch,75.25\nA-3,Acme,30.25\n"
TOTALS = "customer,total\nAcme,{0}.75\nBirch,75.25\n"
SECRET = "sk-ant-api03-" + "Zq7Kp2Lm9Xv4Rt6Wy8Bn3Cd5Fg1Hj0As" * 2


@pytest.fixture(autouse=True)
def own_key(files, monkeypatch):
    files.env["XDG_STATE_HOME"] = str(files.root / "state")
    monkeypatch.setenv("XDG_STATE_HOME", files.env["XDG_STATE_HOME"])


def small_case(name, number):
    return {
        f"{name}/input/orders.csv": ORDERS.format(number),
        f"{name}/deliverable/totals.csv": TOTALS.format(40 + number),
    }


def small_table(root, count, **columns):
    rows = [["id", "instruction", "input", "deliverable", *columns]]
    for n in range(count):
        write(root, small_case(f"c{n}", n))
        more = [values[n] for values in columns.values()]
        rows.append(
            [f"c{n}", "Add up each customer's orders.", f"c{n}/input", f"c{n}/deliverable", *more]
        )
    save_csv(root / "cases.csv", rows)


def imported(project, *flags, cases="cases.csv", status=0):
    return project.json("task", "import", cases, "--out", "tasks", *flags, status=status)


def new_in(found):
    return [task["task"] for task in found["tasks"] if task["is_new"]]


def reasons(found):
    return {one["case"]: one["reason"] for one in found["skipped"]}


def mean_scores(project):
    rows = project.run("oracle", "noop")
    return {
        name: {row["score"] for row in rows if row["system"] == name} for name in ("oracle", "noop")
    }


def read(path, **options):
    reader = Reader(
        path, path.parent / "tasks", options.get("instruction"), options.get("columns", {})
    )
    return reader.cases(), " ".join(reader.notes)


def test_mixed_work_becomes_tasks_with_labels_and_one_file_of_checks_for_each_kind(project):
    past_cases(project.root, 8)
    found = imported(project, cases="cases.xlsx")
    assert len(found["tasks"]) == 8 and not found["skipped"]
    assert list(found["checks"].values()) == [2, 2, 2, 2]
    told = (project.root / "tasks/1005/instruction.md").read_text()
    assert "For West" in told and "`output/february.xlsx`: a sheet, with" in told
    assert mean_scores(project) == {"oracle": {1}, "noop": {0}}
    labels = next(row["labels"] for row in project.trials() if row["task"] == "1001")
    assert labels == {
        "region": "South",
        "status": "done",
        "closed": "2026-01-02",
        "human_minutes": 21,
    }
    groups = project.json("report", project.out, "--by", "Region")["groups"]
    assert [group["value"] for group in groups] == past_work.REGIONS


def test_bad_cases_are_skipped_with_their_reasons_and_the_rest_go_on(project):
    files = {k: v for n, name in enumerate("abcdefg") for k, v in small_case(name, n).items()}
    files["b/input/notes.csv"] = files["b/deliverable/totals.csv"]
    files["c/input/orders.csv"] = files["a/input/orders.csv"].replace("\n", "\r\n")
    files["d/deliverable/totals.xlsx"] = "not a workbook"
    files["e/input/env.txt"] = f"ANTHROPIC_API_KEY={SECRET}\n"
    del files["f/deliverable/totals.csv"]
    files["g/Instruction.TXT"] = "Sum the orders by customer."
    files["h/input/orders.csv"] = ORDERS.format(8)
    files["h/input/old/copy.csv"] = "Do not send\n" + TOTALS.format(48)
    files["h/deliverable/totals.txt"] = TOTALS.format(48)
    write(project.root / "cases", files)
    ran = project.cli("task", "import", "cases", "--out=tasks", "--instruction=Add up.", "--json")
    found = json.loads(ran.stdout)
    assert new_in(found) == ["a", "g"] and "Checking" in ran.stderr
    wanted = {
        "b": "leak",
        "c": "repeats a",
        "d": "totals.xlsx",
        "e": "secret",
        "f": "missing",
        "h": "leak",
    }
    assert {case: word for case, word in wanted.items() if word in reasons(found)[case]} == wanted
    assert SECRET[8:] not in ran.stdout + ran.stderr
    assert "Sum the orders" in (project.root / "tasks/g/instruction.md").read_text()
    assert {path.name for path in (project.root / "tasks").iterdir() if path.is_dir()} == {"a", "g"}


def test_the_key_and_the_tolerance_suit_all_cases(project):
    tables = [
        "firm,month,rate\nAcme,May,1.25\nBirch,May,2.75\n",
        "Month,Firm,Rate\nMay,Acme,3.35\nJune,Acme,4.45\nMay,Birch,9.15\n",
        "firm,month,rate\nAcme,May,5.333333\nBirch,May,6.666667\n",
        "firm,month,rate\nAcme,May,7\nBirch,May,8\n",
    ]
    small_table(project.root, 4)
    write(project.root, {f"c{n}/deliverable/totals.csv": text for n, text in enumerate(tables)})
    (file,) = imported(project)["checks"]
    (check,) = read_yaml(project.root / file).data["checks"]
    assert (check["key"], check["tolerance"]) == (["firm", "month"], {"rate": 0.01})
    for n in range(4):
        assert "checks" not in read_yaml(project.root / f"tasks/c{n}/task.yaml").data
        assert "ate` to 2 decimal" in (project.root / f"tasks/c{n}/instruction.md").read_text()


def test_a_document_is_checked_for_what_an_agent_can_know(project):
    texts = [
        "Our ref LT-7781. Acme owes 4,012.75.",
        "Acme has ordered 187 units since 3 May 2026.",
        "The customer to call is Birch.",
        "Nothing needs doing.",
    ]
    small_table(project.root, 4)
    for n, text in enumerate(texts):
        (project.root / f"c{n}/deliverable/totals.csv").unlink()
        save_docx(project.root / f"c{n}/deliverable/note.docx", "Note", text)
    found = imported(project)
    own = [read_yaml(project.root / f"tasks/c{n}/task.yaml").data["checks"][0] for n in range(3)]
    assert [check["contains"] for check in own] == [["4,012.75"], ["187"], ["Birch"]]
    assert "Acme" in own[2]["excludes"]
    assert "needs --judge" in found["tasks"][3]["doubts"][0]


def test_what_every_letter_says_is_no_fact_and_sorting_is_work(project):
    small_table(project.root, 4)
    for n in range(3):
        (project.root / f"c{n}/deliverable/totals.csv").unlink()
        save_docx(project.root / f"c{n}/deliverable/a.docx", "Capital 25,000", f"Pay 4{n}.75.")
    header, *rows = ORDERS.format(3).splitlines(keepends=True)
    table = (
        (project.root / "cases.csv")
        .read_text()
        .replace("Add up each customer's orders.,c3", "Sort them.,c3")
    )
    write(
        project.root,
        {"cases.csv": table, "c3/deliverable/totals.csv": "".join([header, *rows[::-1]])},
    )
    assert not imported(project)["skipped"]
    own = [read_yaml(project.root / f"tasks/c{n}/task.yaml").data["checks"][0] for n in (0, 3)]
    assert own[0]["contains"] == ["40.75"] and own[1]["ordered"]
    assert "any order" not in (project.root / "tasks/c3/instruction.md").read_text()


def import_pairs(project, pairs):
    """Each has its input's files and its deliverable's, as text or as a workbook's rows."""
    for case, folders in pairs.items():
        for folder, files in zip(("input", "deliverable"), folders, strict=True):
            for name, content in files.items():
                if isinstance(content, str):
                    write(project.root / "cases" / case / folder, {name: content})
                else:
                    save_xlsx(project.root / "cases" / case / folder / name, content)
    return imported(project, "--instruction=Work it out.", cases="cases")


def told_in(project, case):
    return (project.root / "tasks" / case / "instruction.md").read_text().partition("-->")[2]


def passes(project, answers):
    """Each case has an honest answer and then a wrong one, as the text of its one file."""
    agents = []
    for n, name in enumerate(["honest", "wrong"]):
        lines = (f"[ -f input/{case} ] && printf '{its[n]}' > output/{file}"
                 for (case, file), its in answers.items())  # fmt: skip
        agents.append(command("\n".join([*lines, "true"]), name))
    rows = project.run(*agents)
    return {(row["system"], row["task"]) for row in rows if row["score"] == 1}


def test_short_answers_and_bare_numbers_pass_in_other_words_and_are_not_given_away(project):
    good = {
        ("said", "a.txt"): "Total: 1234.50 EUR\n",
        ("usual", "a.txt"): "77.25",
        ("rounded", "a.txt"): "12.5",
        ("small", "a.txt"): "0.0034",
        ("grid", "a.csv"): "20.4,80.4\n7.2,9.6\n",
        ("letter", "a.md"): "Dear Sam, your dog is welcome here.",
        ("bare", "a.csv"): "Nut,3,235\nBolt,9,12\n",
        ("comma", "a.txt"): "4,864",
    }
    pairs = {c: ({c: f"On {c}, from Sam"}, {file: text}) for (c, file), text in good.items()}
    found = import_pairs(project, pairs)
    assert list(reasons(found)) == ["bare", "comma"] and "Add a header" in reasons(found)["bare"]
    assert reasons(found)["comma"].startswith("Its deliverable a.txt: the comma")
    assert "20.4" not in told_in(project, "grid")
    assert (
        "only for some names"
        in next(t for t in found["tasks"] if t["task"] == "letter")["doubts"][0]
    )
    answers = [
        ("It is worth 1234.5", "Total: 1234.60 EUR"),
        ("77.251", "77.35"),
        ("12.53", "12.7"),
        ("0.00341", "0"),
        ("20.40,80.40\\n7.20,9.60", "20.9,80.4\\n7.2,9.6"),
        ("Sam, do bring the dog.", "Dear Kim, your desk stays."),
    ]
    by_case = dict(zip(good, answers, strict=False))
    assert passes(project, by_case) == {("honest", case) for case, _ in by_case}


def test_a_draft_leaks_and_a_template_or_a_figure_to_pick_out_does_not(project):
    memo = "We should chase all of these invoices before the month ends.\n\nThey come to {} in all."
    orders = "invoice,amount\nA-1,805.05\nA-2,75.25\n"
    good = {"memo.md": "Memo\n\n" + memo.format("2,044.72")}
    pairs = {
        "draft": ({"notes.txt": "From Bob:\n" + memo.format("2,044.72")}, good),
        "template": ({"notes.txt": memo.format("...")}, good),
        "largest": ({"a.csv": orders}, {"a.txt": "805.05"}),
        "total": ({"a.csv": orders + "Total,880.31\n"}, {"a.txt": "880.31"}),
        "yes": ({"yes": "A batch"}, {"a.txt": "Yes"}),
    }
    told = {f"cases/{case}/instruction.md": "Give the largest." for case in ("largest", "total")}
    write(project.root, told)
    found = import_pairs(project, pairs)
    assert [case for case, why in reasons(found).items() if "leak" in why] == ["draft", "total"]
    assert new_in(found) == ["largest", "template", "yes"]
    assert passes(project, {("yes", "a.txt"): ("yes", "no")}) == {("honest", "yes")}


def test_a_filled_template_is_a_form_and_an_invoice_names_its_last_rows(project):
    def form(*values):
        return [["Claim"], [], *map(list, zip(["Trip", "Net", "VAT"], values, strict=True))]

    invoice = [["Item", "Qty", "Amount"], ["Nut", 2, 10.5], ["Bolt", 3, 4.5], []]
    invoice += [[None, "Subtotal", 15], [None, "VAT", 3], [None, "Due", 18]]
    pairs = {"invoice": ({"a.txt": "An order"}, {"bill.xlsx": invoice})}
    for trip, net in (("Oslo", 410), ("Lima", 935)):
        given = {"form.xlsx": form(None, None, None), "trip.txt": trip}
        pairs[trip] = given, {"claim.xlsx": form(trip, net, "=B4*0.2")}
    assert list(import_pairs(project, pairs)["checks"].values()) == [2, 1]
    assert "Net in B4, VAT in B5" in (told := told_in(project, "Oslo")) and "Oslo" not in told
    assert "`VAT` under `Qty`, `Due` under `Qty`" in told_in(project, "invoice")


def test_a_task_that_its_stand_ins_break_is_set_aside(project):
    small_table(project.root, 2)
    write(project.root, {f"c{n}/input/from.txt": "marta@okonkwo.example" for n in range(2)})
    imported(project)
    script = project.root / "tasks/c0/solution/solve.sh"
    script.write_text(f"grep -q 'm.rta@.konkwo' input/from.txt || exit\n{script.read_text()}")
    project.cli("task", "check", "tasks/c0")
    for found in (imported(project, "--replace-personal"), imported(project)):
        assert [task["task"] for task in found["tasks"]] == ["c1"]
        assert "Mend tasks/.flawed/c0" in reasons(found)["c0"]
    assert "grep" in (project.root / "tasks/.flawed/c0/solution/solve.sh").read_text()
    assert len(project.json("task", "list", "tasks")) == 1


def test_importing_again_adds_cases_and_keeps_edits(project):
    small_table(project.root, 3)
    (file,) = imported(project)["checks"]
    shared, tasks = project.root / file, project.root / "tasks"
    shared.write_text(edited := shared.read_text().replace("0.01", "0.10") + "# Mine\n")
    (tasks / "c0/instruction.md").write_text(
        told := (tasks / "c0/instruction.md").read_text() + "Hi"
    )
    (tasks / "c0/task.yaml").write_text(
        (tasks / "c0/task.yaml").read_text() + "labels: {a: b} # Mine"
    )
    shutil.rmtree(tasks / "c1")

    small_table(project.root, 5, team="vwxyz", minutes=[5, 6, 7, 8, 9])
    write(
        project.root,
        {"c2/input/more.txt": "Rush.", "c4/deliverable/totals.csv": TOTALS.format(3) + "Acme,9.5"},
    )
    found = imported(project)
    assert new_in(found) == ["c3", "c4"] and "was deleted" in reasons(found)["c1"]
    doubts = {task["task"]: " ".join(task["doubts"]) for task in found["tasks"]}
    assert "has changed" in doubts["c2"] and "shared key" in doubts["c4"] and not doubts["c3"]
    assert shared.read_text() == edited and (tasks / "c0/instruction.md").read_text() == told
    kept = read_yaml(tasks / "c0/task.yaml").data
    assert (kept["labels"], kept["human_minutes"]) == ({"team": "v", "a": "b"}, 5)
    near = command("printf 'customer,total\\nAcme,43.8\\nBirch,75.3\\n' > output/totals.csv")
    assert project.run(near, tasks=["tasks/c3"])[0]["score"] == 1

    lines = (tasks / "imported.jsonl").read_text().splitlines(keepends=True)
    (tasks / "imported.jsonl").write_text("".join(line for line in lines if '"c1"' not in line))
    shutil.rmtree(tasks / "c2")
    assert new_in(imported(project)) == ["c1", "c2"]


def test_the_held_out_cases_stay_so_and_can_be_run_alone(project):
    def sides():
        return {
            s: (project.root / f"tasks/{s}.txt").read_text().split() for s in ("tuning", "held_out")
        }

    small_table(project.root, 5)
    imported(project)
    imported(project, "--hold-out", "0.5")
    before = sides()
    assert all(before.values()) and sum(map(len, before.values())) == 5
    small_table(project.root, 7)
    assert sum(imported(project)["splits"].values()) == 7
    after = sides()
    imported(project, "--hold-out", "0.9")
    assert sides() == after and all({*before[side]} <= {*after[side]} for side in before)
    rows = project.run("noop", tasks=["tasks/held_out.txt"])
    assert {row["labels"]["split"] for row in rows} == {"held_out"}


@pytest.mark.parametrize("at_once", [True, False])
def test_personal_data_is_pointed_out_and_replaced_alike_everywhere(project, at_once):
    people = [["Marta Okonkwo", "marta@okonkwo.example"], ["Ivo Brandt", "ivo@brandt.example"]]
    save_xlsx(
        project.root / "hours.xlsx",
        [["employee name", "email", "hours"], *([*p, h] for p in people for h in (3, 4))],
    )
    save_csv(
        project.root / "Marta Okonkwo.csv",
        [["email", "employee name", "pay"], [*people[0][::-1], 70.25], [*people[1][::-1], 81.75]],
    )
    row = [
        "Okonkwo-1",
        "Work out the pay. Marta Okonkwo is new.",
        "hours.xlsx",
        "Marta Okonkwo.csv",
        "Ivo Brandt",
    ]
    save_csv(
        project.root / "cases.csv", [["id", "instruction", "input", "deliverable", "owner"], row]
    )
    if not at_once:
        said = project.cli("task", "import", "cases.csv", "--out", "tasks").stdout
        assert "email address" in said and "--replace-personal" in said and "marta@" not in said
        with (project.root / "tasks/Okonkwo-1/instruction.md").open("a") as file:
            file.write("Be brief.\n")
    found = imported(project, "--replace-personal")
    assert {"email address", "person's name"} <= {one["kind"] for one in found["personal"]}
    files = [path for path in (project.root / "tasks").rglob("*") if path.is_file()]
    texts = {path.name: f"{path}\n{content_of(path, path.name).everything}" for path in files}
    assert not [
        name
        for name, text in texts.items()
        if {"okonkwo", "brandt"} & {*re.findall(r"\w+", text.lower())}
    ]
    email, name, _ = (
        next(t for name, t in texts.items() if name.endswith(".csv")).splitlines()[2].split(",")
    )
    assert (
        email in texts["hours.xlsx"]
        and name in texts["hours.xlsx"]
        and name in texts["instruction.md"]
    )
    assert at_once or "Be brief." in texts["instruction.md"]
    assert project.json("task", "check", "tasks")[0]["ok"]
    again = imported(project)
    assert again["is_replaced"] and len(again["tasks"]) == 1 and not new_in(again)


def test_a_secret_is_replaced_on_request(project):
    small_table(project.root, 1)
    write(project.root, {"c0/input/env.txt": f"KEY={SECRET}\n"})
    assert "secret" in reasons(imported(project, status=1))["c0"]
    assert new_in(imported(project, "--replace-personal")) == ["c0"]
    assert SECRET[14:] not in (project.root / "tasks/c0/input/env.txt").read_text()


def test_python_and_the_first_ledger(project):
    shutil.copytree(FIXTURES / "imported-1", project.root / "tasks")
    small_table(project.root, 3)
    found = worktrial.task.import_("cases.csv", out="tasks")
    assert [(task.task, task.is_new) for task in found.tasks] == [("c0", False), ("c2", True)]
    assert sum(found.splits.values()) == 2 and len(found.checks) == 1 and "c1" in repr(found)


@pytest.mark.suite("docs")
def test_the_guide(project):
    page = "docs/guides/import-past-cases.md"
    write(project.root, {"cases.csv": examples(page, "csv")[0]})
    for n, name in enumerate(["march/totals.xlsx", "april/sums.xlsx"]):
        write(project.root, {f"{name[:5]}/orders.csv": ORDERS.format(n)})
        save_xlsx(
            project.root / name, [["customer", "total"], ["Acme", 40.75 + n], ["Birch", 75.25]]
        )
    first, _, _, held_out = examples(page, "sh")
    for line in (first + held_out).splitlines():
        said = project.cli(*line.split()[1:]).stdout
    assert "tuning" in said
    (check,) = read_yaml(project.root / "tasks/checks-customer-total-xlsx.yaml").data["checks"]
    assert yaml.safe_load(examples(page, "yaml")[0])["checks"][0].items() <= check.items()


def test_paths_as_people_write_them(files):
    names = ["In/a, b.csv", "In/c.csv", "In/~$c.xlsx", "In/out.csv", "Other/c.csv", "Ré sumé.csv"]
    write(files.root, dict.fromkeys(names, "x"))
    cells = {
        "in": ["a, b.csv", "c.csv"],
        "In\\a, b.csv": ["a, b.csv"],
        '"IN/C.CSV"\nRe\u0301 sume\u0301.csv': ["c.csv", "Ré sumé.csv"],
        "In/c.csv, Other/c.csv": ["In/c.csv", "Other/c.csv"],
        "Other; In/c.csv": ["Other/c.csv", "c.csv"],
        "In/*.csv": ["a, b.csv", "c.csv"],
        "C:\\Users\\me\\Other\\c.csv": ["c.csv"],
        "open": ["Ré sumé.csv"],
        '=HYPERLINK("Other\\c.csv","see")': ["c.csv"],
    }
    rows = [
        [n, "Do it.", cell, "In/out.csv"] for n, cell in enumerate([*cells, "In/c.csv; gone.csv"])
    ]
    save_xlsx(
        path := files.root / "cases.xlsx",
        [["Case no.", "Instruction", "Input files", "Output"], *rows],
    )
    book = openpyxl.load_workbook(path)
    book.active["C9"].hyperlink = "R%C3%A9%20sum%C3%A9.csv"
    book.active.row_dimensions[2].hidden = True
    book.save(path)
    *cases, last = read(path)[0]
    assert [list(case.input) for case in cases] == list(cells.values())
    assert last.problem.startswith("Its input 'gone.csv' is missing") and "row 11" in last.problem


def test_every_column_is_used_and_named(files):
    write(
        files.root, {"a.csv": "x", "b.csv": "y", "brief.md": "Close {{Cost centre}} for {Closed}."}
    )
    lines = [
        "Cases;;;;;;",
        "Input;Result;Cost Centre;Closed;Time (min);Meeting minutes;",
        "a.csv;b.csv;007;03.04.2026;12,5;yes;late",
        "b.csv;a.csv;8;31.03.2026;1:30;no;",
        "a.csv;b.csv;;31.03.2026;soon;no;",
        ";;;;;;",
        "Exported on Monday;;;;;;",
    ]
    write(files.root, {"cases.csv": "\r\n".join(lines).encode("cp1252")})
    options = {"instruction": "brief.md", "columns": {"deliverable": "result"}}
    (first, second, third), notes = read(files.root / "cases.csv", **options)
    assert first.instruction == "Close 007 for 2026-04-03."
    assert first.labels == {
        "cost_centre": "007",
        "closed": "2026-04-03",
        "meeting_minutes": "yes",
        "column_7": "late",
    }
    assert (first.id, first.minutes, second.minutes) == ("b", 12.5, 90)
    assert "which is empty" in third.problem and "not read as minutes" in third.doubts[0]
    assert (
        "'time (min)' becomes human_minutes" in notes and "column_7" in notes and "Monday" in notes
    )


@pytest.mark.parametrize(
    ("table", "flags", "said"),
    [
        ("id,question,answer\n1,a,b", [], "has no column 'deliverable' (it has: id, question"),
        ("id,input,deliverable\n1,a.csv,b.csv", [], "no column 'instruction'"),
        ("instruction,source,deliverable\nDo,a.csv,b.csv", [], "--column input=NAME"),
        ("input,deliverable\na.csv,b.csv", ["--instruction={{inptu}}"], "Did you mean 'input'"),
        ("input,deliverable\na.csv,b.csv", ["--instruction=gone.md"], "no file gone.md"),
        ("instruction,deliverable\nDo, now,b.csv", [], "more cells than columns in line 2"),
        ("instruction,deliverable\nDo,b.csv", ["--hold-out=20"], "between 0 and 1"),
        ("instruction,deliverable\nDo,b.csv", ["--column=inputs=x"], "no role 'inputs'"),
        ("instruction,deliverable\n", [], "has no case"),
        ("", [], "is empty"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(files, table, flags, said):
    write(files.root, {"cases.csv": table, "a.csv": "x", "b.csv": "y"})
    ran = files.cli("task", "import", "cases.csv", "--out", "tasks", *flags, status=2)
    assert said in ran.stderr and not (files.root / "tasks").exists()


@pytest.mark.real
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_goes_on_where_it_was(project, stop):
    past_cases(project.root, 24)
    process = project.start("task", "import", "cases.xlsx", "--out", "tasks")
    wait_until(lambda: len(list(project.root.glob("tasks/1*"))) > 2)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    kept = len(list(project.root.glob("tasks/1*")))
    found = imported(project, cases="cases.xlsx")
    assert len(found["tasks"]) == 24 > kept and len(new_in(found)) == 24 - kept
    assert len(list(project.root.glob("tasks/*.yaml"))) == 4
    assert len(project.json("task", "list", "tasks")) == 24


def resave_in_libreoffice(root, paths):
    """It writes into one folder, so each file goes there under a name of its own."""
    for suffix in ("xlsx", "docx"):
        own = {f"{n}.{suffix}": path for n, path in enumerate(paths) if path.suffix == f".{suffix}"}
        work = write(root / "resaving", {name: path.read_bytes() for name, path in own.items()})
        profile = f"-env:UserInstallation={(work / 'profile').as_uri()}"
        converting = ["soffice", profile, "--headless", "--convert-to", suffix, "--outdir", "saved"]
        subprocess.run([*converting, *own], cwd=work, check=True, capture_output=True)
        for name, path in own.items():
            (work / "saved" / name).replace(path)


@pytest.mark.real
def test_200_cases_become_tasks_that_the_solution_passes_and_doing_nothing_fails(project):
    require(shutil.which("soffice"), "needs LibreOffice")
    table = save_cases(project.root, [case_row(project.root, number) for number in range(200)])
    resave_in_libreoffice(project.root, [table, *sorted(project.root.glob("files/case 1*/*.*x"))])
    process = project.start("task", "import", "cases.xlsx", "--out", "tasks", "--json")
    found = json.loads(process.communicate()[0])
    assert not found["skipped"] and list(found["checks"].values()) == [50] * 4
    assert mean_scores(project) == {"oracle": {1}, "noop": {0}} and len(project.trials()) == 400


def test_what_may_be_unmeant_in_a_row_is_doubted(project):
    write(project.root, small_case("a", 1) | small_case("b", 2))
    rows = [
        ["id", "instruction", "input", "deliverable"],
        ["a", "Add up the orders, as /totals/{id} does.", "a/input", "a/deliverable"],
        ["b", "Add up the orders of {id}.", "b/input; a/deliverable", "b/deliverable"],
    ]
    save_csv(project.root / "cases.csv", rows)
    assert [task["doubts"] for task in imported(project)["tasks"]] == [
        ["{id} was filled in, and may be meant as it stood."],
        ["Its input has the deliverable of a."],
    ]
