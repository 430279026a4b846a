"""Whatever is in a file, its reader takes it or says what is wrong. `make fuzz` tries harder."""

import asyncio
import contextlib
import gzip
import io
import json
import re
import shutil
import zipfile
from functools import cache, partial

import pytest
import typer
import yaml
from support import FIXTURES, write
from support.checks import part_of, with_part, workbook
from support.fuzzing import damaged_bytes, damaged_json, damaged_lines, fuzz, fuzz_file
from support.sharing import exported

from worktrial.cli.app import build_app
from worktrial.contrib.docker.compose_file import _files_read_from_outside
from worktrial.contrib.docker.images import bases_in, with_bases
from worktrial.contrib.evaluators.research.study import StudySettings
from worktrial.core.errors import InputError
from worktrial.core.tree import Tree, digest_of
from worktrial.files.dates import date_order
from worktrial.files.delimited import read_table
from worktrial.files.errors import BadFile
from worktrial.files.layout import body_of, guess_table
from worktrial.files.numbers import decimal_mark, is_ambiguous
from worktrial.files.prose import mentions
from worktrial.files.values import Style, read_value
from worktrial.files.xlsx import read_workbook
from worktrial.files.yamlfile import read_yaml
from worktrial.gateway.script import read_script
from worktrial.results.about import read_about
from worktrial.results.index import index_of
from worktrial.runner.experiment import RunOptions
from worktrial.runner.plan import make_plan
from worktrial.runner.run import Preview
from worktrial.tasks.listing import list_tasks

damaged_yaml = partial(damaged_json, parse=yaml.safe_load)

TASK = """\
id: sum
title: Add two numbers
tier: near-term
occupation: 13-2011
human_minutes: 45
limits: {time: 5m, tokens: 2000, cost_usd: 0.5, memory: 1GB}
network: [example.invalid]
checks:
  - {type: text, output: total.txt, weight: 2, severity: serious}
  - {type: number, output: total.txt, reference: total.txt, relative_tolerance: 0.1}
  - {type: json, output: total.txt}
  - {type: table, output: parts.csv, key: part, tolerance: 0.01}
  - {type: script, run: bash grader/any.sh, gate: true, timeout: 10s}
"""
EXPERIMENT = """\
name: pilot
tasks: [tasks, quiz.csv, list.txt]
agents:
  - oracle
  - {name: mine, harness: command, command: bash main.sh, files: agent, env: {A: b},
     model: scripted/fixture, script: script.yaml, price: {input: 3, output: 15}}
repeats: 2
concurrency: 4
retries: 1
limits: {time: 10m, tokens: 2000000, cost_usd: 5}
budget_usd: 50
"""
HARBOR = """\
artifacts = ["/app/answer.txt"]
[metadata]
difficulty = "easy"
[agent]
timeout_sec = 60.0
[environment]
cpus = 1
memory_mb = 512
env = { A = "b" }
[verifier]
timeout_sec = 30
environment_mode = "separate"
"""
STUDY = """\
researchers: [oracle]
candidates: [{name: a, harness: model, model: openai/a, sealed: true}]
targets: [{name: adding, domain: sums, materials: materials}]
references: references.csv
budgets: {research_usd: 5, pilots_usd: 1, assessment_usd: 2}
deadline: 2h
"""
QUIZ = 'id,question,answer,choices,tolerance\nq,Six by 7?,42,,0.5\nr,"Which, now?",B,one|two,\n'
QUESTIONS = [
    {"id": "q", "question": "Six by 7?", "answer": 42, "tolerance": 0.5, "level": 2},
    {"question": "Which?", "choices": ["one", "two"], "answer": "B"},
    {"question": "A word?", "answer": "w.+", "grade": "pattern"},
]
RESULTS = """\
system,benchmark,task,repeat,score,tokens,cost_usd,seconds,human_minutes,release_date
a,sums,one,1,1,100,0.5,12.5,30,2025-01-31
a,sums,two,1,0.5,200,0.25,3,240,2025-01-31
b,sums,one,1,0,300,1.5,40,30,2025-06-01
b,sums,two,1,1,,,,240,2025-06-01
"""
VOTES = "system_a,system_b,wins_a,wins_b,ties\na,b,3,1,1\nb,c,2,2,0\nc,a,1,4,0\n"
DOCKERFILE = """\
ARG BASE=debian:12
FROM --platform=$BUILDPLATFORM ${BASE} AS first
RUN python3 <<END
from os import path
END
FROM \\
  first
COPY --chown=1 --from=busybox /bin/sh /bin/
"""
COMPOSE = """\
x-common: &common {env_file: [.env, {path: more.env}]}
services:
  main: {<<: *common, image: debian, extends: {service: other}}
  other: {build: .}
"""


@cache
def _command():
    return typer.main.get_command(build_app())


def worktrial(*arguments):
    """In this process, and with all that it prints."""
    said = io.TextIOWrapper(io.BytesIO(), "utf-8", errors="backslashreplace")
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        return _command().main(list(map(str, arguments)), standalone_mode=False)


def each_of(*commands):
    """One that refuses the file does not keep the next from meeting it."""

    def read():
        refusals = []
        for arguments in commands:
            try:
                worktrial(*arguments.split())
            except InputError as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]

    return read


@pytest.fixture
def root(files, monkeypatch):
    """Some folders down, as a damaged path may lead upwards."""
    root = shutil.copytree(FIXTURES / "format-1", files.root / "a/b/project")
    shutil.copytree(FIXTURES / "harbor-1/tasks/separate", root / "harbor")
    shutil.copytree(FIXTURES / "ale/tasks", root / "ale")
    texts = {
        "quiz.csv": QUIZ,
        "quiz.jsonl": "".join(json.dumps(row) + "\n" for row in QUESTIONS),
        "list.txt": "# Some more\nmore.jsonl\n",
        "more.jsonl": json.dumps(QUESTIONS[0]),
        "full.yaml": EXPERIMENT,
        "harbor/task.toml": HARBOR,
        "study.yaml": STUDY,
        "about.yaml": "version: 1\norganization: Acme\ndomains: [law, tax]\n",
    }
    monkeypatch.chdir(root)
    return write(root, texts)


def load_task(source):
    if problems := [p for row in asyncio.run(list_tasks([source], None)) for p in row.problems]:
        raise InputError(*problems)


@pytest.mark.parametrize(
    ("file", "source", "damage"),
    [
        ("tasks/sum/task.yaml", "tasks", damaged_yaml),
        ("tasks/sum/reference/parts.csv", "tasks", damaged_bytes),
        ("tasks/sum/reference/total.txt", "tasks", damaged_bytes),
        ("harbor/task.toml", "harbor", damaged_bytes),
        ("quiz.csv", "quiz.csv", damaged_bytes),
        ("quiz.jsonl", "quiz.jsonl", damaged_lines),
        ("list.txt", "list.txt", damaged_bytes),
    ],
    ids=lambda given: given if "." in str(given)[-6:] else "",
)
def test_tasks(root, file, source, damage):
    write(root, {"tasks/sum/task.yaml": TASK})
    fuzz_file(root / file, partial(load_task, source), 25, damage)


def test_an_experiment(root):
    def plan():
        Preview.of(asyncio.run(make_plan(RunOptions(root / "full.yaml"))))

    fuzz_file(root / "full.yaml", plan, 25, damaged_yaml)


def read_study(path):
    document = read_yaml(path)
    document.validate(StudySettings, document.data)


@pytest.mark.parametrize(
    ("file", "read"),
    [("script.yaml", read_script), ("about.yaml", read_about), ("study.yaml", read_study)],
)
def test_other_settings(root, file, read):
    fuzz_file(root / file, partial(read, root / file), 40, damaged_yaml)


def damaged_workbook(data, chance):
    if chance.random() < 0.2:
        place = chance.randrange(len(data))
        return data[:place] + chance.randbytes(2) + data[place + 2 :]
    names = sorted(zipfile.ZipFile(io.BytesIO(data)).namelist())
    name = chance.choice([*names, *["xl/worksheets/sheet1.xml"] * 20])
    return with_part(data, name, [damaged_bytes(part_of(data, name), chance)])


def damaged_gzip(data, chance):
    place = chance.randrange(len(data))
    return data[:place] + chance.choice([b"", chance.randbytes(1) + data[place + 1 :]])


def test_results_tables_and_votes(root):
    rows = [line.split(",") for line in RESULTS.splitlines()]
    records = [dict(zip(rows[0], row, strict=True)) | {"score": 1} for row in rows[1:]]
    tables = {
        "r.csv": (RESULTS, damaged_bytes),
        "r.jsonl": ("\n".join(map(json.dumps, records)), damaged_lines),
        "r.xlsx": (workbook(results=rows), damaged_workbook),
        "r.csv.gz": (gzip.compress(RESULTS.encode(), mtime=0), damaged_gzip),
    }
    for name, (content, damage) in tables.items():
        write(root, {name: content})
        fuzz_file(root / name, each_of(f"report {name}", f"trials {name} --json"), 4, damage)
    write(root, {"votes.csv": VOTES})
    fuzz_file(root / "votes.csv", each_of("analyze ratings votes.csv"), 3)


def test_delimited_text():
    def read(data):
        text = data.decode(errors="replace")
        list(body_of(read_table(text, ["system", "score"]), strict=True))
        guess_table(text)

    fuzz(f"sep=,\nA title\n\n{RESULTS}Source: us\n".encode(), read, 100, clear=(BadFile,))


@pytest.mark.parametrize(
    "cell", ["-1,234.50e3", "(1 234,5)", "€ 12.5%", "2026-03-31 00:00", "31/3/2026", "Mar 3, 2026"]
)
def test_numbers_and_dates_never_raise(cell):
    def read(data):
        text = data.decode(errors="replace")
        number = read_value(text, Style(decimal_mark([text]) or ".", date_order([text]))).number
        assert number is None or number.is_finite()
        assert not is_ambiguous(text) or number is not None
        assert all(0 <= one.start < one.end <= len(text) for one in mentions(text))

    fuzz(cell.encode(), read, 150, clear=())


def test_a_workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    rows = [["part", "count", "due"], ["bolts", 4, 46000], ["all", "=SUM(B2:B2)*2", "=C2+1"]]
    path.write_bytes(workbook({"C": "yyyy-mm-dd"}, parts=rows))

    def read():
        book = read_workbook(path, 10**7)
        for name in book.sheets:
            book.as_csv(name)

    fuzz_file(path, read, 20, damaged_workbook, clear=(BadFile,))


def test_a_dockerfile():
    def read(data):
        text = data.decode(errors="replace")
        with_bases(text, {base.written: "other" for base in bases_in(text, {})})

    fuzz(DOCKERFILE.encode(), read, 200, clear=())


def test_a_compose_file(tmp_path):
    path = write(tmp_path, {"compose.yaml": COMPOSE}) / "compose.yaml"
    for damage in (damaged_bytes, damaged_yaml):
        fuzz_file(path, lambda: list(_files_read_from_outside(path)), 30, damage, clear=())


@pytest.fixture
def locked(root, bubblewrap):
    """The stored run, with the lock that resuming adds to it."""
    plan = asyncio.run(make_plan(RunOptions(root / "experiment.yaml", out=root / "run")))
    plan.run.add_plan(Preview.of(plan).record)
    return root


@pytest.mark.parametrize(
    "record",
    [
        *("worktrial-run.json", "plan-*.json", "try.json", "grade.json", "snapshot.json"),
        *("trajectory.json", "calls.jsonl", "traffic.jsonl"),
    ],
)
def test_a_runs_records(locked, record):
    path = max((locked / "run").rglob(record))
    commands = each_of(
        "report run",
        "show run sum/scripted",
        "verify run",
        "diff run run --systems oracle scripted",
    )
    damage = damaged_lines if record.endswith("l") else damaged_json
    fuzz_file(path, commands, 2, damage)


def test_a_lock_and_a_card(locked):
    exported(locked / "run", "card", locked / "card")
    plan = max(locked.glob("run/plans/*.json"))
    fuzz_file(plan, each_of("reproduce run --dry-run"), 5, damaged_json)
    commands = each_of(
        "verify card", "diff card run --systems oracle oracle", "reproduce card --dry-run"
    )
    fuzz_file(locked / "card/card.json", commands, 5, damaged_json)


@pytest.mark.parametrize("file", ["evaluator.json", "audit.json", "digest.json"])
@pytest.mark.parametrize("kind", ["evaluator", "stratified"])
def test_an_evaluator_even_if_its_digest_is_made_to_match(files, kind, file):
    shutil.copytree(FIXTURES / "evaluator-1", files.root, dirs_exist_ok=True)
    folder = files.root / kind

    def read():
        if file != "digest.json":
            seal = json.loads((folder / "digest.json").read_text())
            own = {e.path: e.sha256 for e in Tree.scan(folder).files() if e.path in seal["files"]}
            seal |= {"files": own, "digest": digest_of(own)}
            (folder / "digest.json").write_text(json.dumps(seal))
        worktrial("evaluator", "run", kind, "--replay", "results.csv")

    fuzz_file(folder / file, read, 3 if file == "evaluator.json" else 1, damaged_json)


@pytest.mark.parametrize("escape", [r"\ud800", r"a\udc00", r"\U00110000", r"\UFFFFFFFF"])
@pytest.mark.parametrize("form", ['key: "{}"', '"{}": value'])
def test_an_escape_for_no_character_is_named(tmp_path, form, escape):
    path = write(tmp_path, {"a.yaml": form.format(escape)}) / "a.yaml"
    with pytest.raises(InputError, match=r"a\.yaml.* stands for no character"):
        read_yaml(path)


def test_yaml_takes_the_pairs_of_escapes_that_json_writes(tmp_path):
    given = {"\U0001f600": ["a\U0001f600"]}
    assert read_yaml(write(tmp_path, {"a.json": json.dumps(given)}) / "a.json").data == given


def test_a_compose_file_whose_aliases_expand_without_end(tmp_path):
    doubling = "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 80))
    text = f"x-0: &a0 [../outside]\n{doubling}"
    write(tmp_path, {"compose.yaml": text + "services: {main: {env_file: *a79}}"})
    (problem,) = _files_read_from_outside(tmp_path / "compose.yaml")
    assert "../outside lies outside" in problem


@pytest.mark.parametrize(
    ("record", "sound", "damaged"),
    [
        ("try.json", r'"tokens": \d+', f'"tokens": {10**30}'),
        ("try.json", r'"seconds": [\d.]+', '"seconds": Infinity'),
        ("snapshot.json", r'"cost_usd": [\de.-]+', '"cost_usd": NaN'),
        ("grade.json", r'"score": [\d.]+', '"score": 2'),
        ("plan-2.json", r'"name": "scripted"', '"name": "another"'),
        ("plan-2.json", r'"model": null', r'"model": "\\ud800"'),
        ("plan-2.json", r'"task": "sum"', '"task": "another"'),
    ],
)
def test_a_record_that_parses_and_cannot_be_true_is_named(root, record, sound, damaged):
    path = max((root / "run").rglob(record))
    path.write_text(re.sub(sound, damaged, path.read_text(), count=1))
    with pytest.raises(InputError, match=f"{record}: damaged"):
        index_of(root / "run")
