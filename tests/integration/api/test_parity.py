"""Every command and flag has its counterpart in Python, which gives the command's JSON."""

import inspect
import json
import keyword
import pickle
import pkgutil
import subprocess
import sys
from functools import reduce

import pytest
import typer
import yaml
from support import ROOT, copy_released, write

import worktrial
from worktrial.api.options import plugin_flags
from worktrial.api.result import Drawn
from worktrial.api.sources import ReadingOptions
from worktrial.cli.app import build_app
from worktrial.reports.analysis import load_analysis
from worktrial.runner.experiment import experiment_model

AS_METHODS = {"--json", "--format", "--plot"}  # Each result is its JSON, and has methods for these.
# An argument's name in the command's function, where the Python function has another.
ARGUMENTS = {"paths": ("paths", "sources", "a")}


def commands(group, path=()):
    for name, each in getattr(group, "commands", {}).items():
        yield from commands(each, (*path, name))
    if not hasattr(group, "commands"):
        yield path, group


COMMANDS = dict(commands(typer.main.get_command(build_app())))


def in_python(path):
    return [name + "_" * keyword.iskeyword(name) for name in path]


def keywords_of(path):
    if path[0] == "analyze":
        own = load_analysis(path[1]).parameters.values()
        # An analysis names its flags itself, from its function's keywords.
        return {"sources", *ReadingOptions.__annotations__, *(p.flag[2:] for p in own)}
    parameters = inspect.signature(reduce(getattr, in_python(path), worktrial)).parameters
    keywords = set(parameters)
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        keywords |= set(plugin_flags(" ".join(path)))
        keywords |= set(ReadingOptions.__annotations__) if path == ("view",) else set()
    return keywords


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_flag_is_a_keyword(path):
    keywords = {name.replace("-", "_") for name in keywords_of(path)}
    for parameter in COMMANDS[path].params:
        flag = max(parameter.opts, key=len)
        name = flag.removeprefix("--").replace("-", "_")
        spellings = {name, f"{name}_", *ARGUMENTS.get(name, ()), *[f"{name}s"] * parameter.multiple}
        assert flag in AS_METHODS or spellings & keywords, f"{flag} is not in Python"


def test_each_key_of_an_experiment_is_a_keyword_of_run():
    keys = experiment_model().model_fields.keys() - {"version"}
    for function in (worktrial.run, worktrial.arun):
        assert not keys - inspect.signature(function).parameters.keys()


def test_the_reference_names_each_function():
    page = (ROOT / "docs/reference/python.md").read_text()
    names = {"analyze" if path[0] == "analyze" else ".".join(in_python(path)) for path in COMMANDS}
    assert not [name for name in names if f"`{name}(" not in page]


def test_dir_shows_the_api_and_no_package_takes_a_name_of_it():
    public = {name for name in dir(worktrial) if not name.startswith("_")}
    assert public == {*worktrial.__all__, "evaluator"}
    assert not public & {module.name for module in pkgutil.iter_modules(worktrial.__path__)}
    assert dir(worktrial.task) == ["check", "import_", "list", "lock", "mine", "new", "unlock"]
    assert {"build", "open", "research"} < set(dir(worktrial.evaluator))
    with pytest.raises(AttributeError, match="no attribute 'repot'"):
        worktrial.repot  # noqa: B018


def test_importing_brings_only_the_standard_library():
    program = """
import sys
before = set(sys.modules)
import worktrial
worktrial.Turn, worktrial.InputError, dir(worktrial)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "worktrial\n"


@pytest.fixture
def stored(project):
    copy_released(project.root)
    write(project.root, {"quiz.csv": "Body,answer\nWhat is 2 + 2?,4\n"})
    return project


TABLE, EVALUATOR, BODY = "past/results.csv", "past/evaluator", {"question": "Body"}
w = worktrial
CALLS = {
    "report run --by tier": lambda: w.report("run", by="tier"),
    f"compare {TABLE} agent-01 agent-04": lambda: w.compare(TABLE, "agent-01", "agent-04"),
    "trials run": lambda: w.trials("run"),
    f"trials {TABLE}": lambda: w.trials(TABLE),
    "trials export/eee": lambda: w.trials("export/eee"),
    "show run sum/scripted": lambda: w.show("run", "sum/scripted"),
    "show export/eee sum/scripted": lambda: w.show("export/eee", "sum/scripted"),
    "gate run --baseline run --margin 0.1": lambda: w.gate("run", baseline="run", margin=0.1),
    "analyze ratings run": lambda: w.analyze("ratings", "run"),
    f"analyze stopping {TABLE} --half-width 0.2 --empty zero": lambda: w.analyze(
        "stopping", TABLE, half_width=0.2, empty="zero"
    ),
    "export run --to csv --out t.csv": lambda: w.export("run", to="csv", out="t.csv"),
    "verify run export": lambda: w.verify(["run", "export"]),
    "diff run --systems oracle scripted": lambda: w.diff("run", systems=("oracle", "scripted")),
    "reproduce export/card.json --dry-run --trust": lambda: w.reproduce(
        "export/card.json", dry_run=True, trust=True
    ),
    "run experiment.yaml --out run --dry-run --only-agent oracle --repeats 2": lambda: w.run(
        "experiment.yaml", out="run", dry_run=True, only_agents="oracle", repeats=2
    ),
    "task list tasks quiz.csv --column question=Body": lambda: w.task.list(
        ["tasks", "quiz.csv"], column=BODY
    ),
    "task check quiz.csv --column question=Body": lambda: w.task.check("quiz.csv", column=BODY),
    f"evaluator run {EVALUATOR} --replay {TABLE}": lambda: w.evaluator.run(EVALUATOR, replay=TABLE),
    f"evaluator audit {EVALUATOR} {TABLE}": lambda: w.evaluator.audit(EVALUATOR, TABLE),
    f"evaluator assess {EVALUATOR} {TABLE} --development-only": lambda: w.evaluator.assess(
        EVALUATOR, TABLE, development_only=True
    ),
    f"evaluator build {TABLE} --budget 9 --out new --override small": lambda: w.evaluator.build(
        TABLE, budget=9, out="new", override="small"
    ),
}


@pytest.mark.real
@pytest.mark.suite("engine/python", "evaluators")
@pytest.mark.parametrize("command", CALLS)
def test_a_result_is_the_commands_json_and_shows_itself(stored, command, capsys):
    found, printed = CALLS[command](), stored.json(*command.split())
    assert isinstance(found, type(printed))
    assert json.loads(json.dumps(found)) == yaml.safe_load(yaml.safe_dump(found)) == printed
    assert found == printed
    copy = pickle.loads(pickle.dumps(found))
    assert (copy, type(copy), str(copy)) == (found, type(found), str(found))
    assert not str(found).startswith(("{", "[")) and len(str(found)) > 10
    assert found.to_pandas().shape == found.to_polars().shape
    assert found.to_polars().width
    for each in found if isinstance(found, list) else [found]:
        assert set(each) <= set(dir(each))
        assert all(getattr(each, k) == v for k, v in each.items() if isinstance(v, str | float))
    if isinstance(found, Drawn):
        assert "<table>" in found._repr_html_() and "|" in found.to_markdown()
    assert not capsys.readouterr().out
