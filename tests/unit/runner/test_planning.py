"""An experiment is checked whole, and each error names the file, the place and the mend."""

import asyncio
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import command, write
from support.plans import plan, problems, trial_ids

from worktrial.core.errors import InputError
from worktrial.runner.experiment import RunOptions
from worktrial.runner.plan import make_plan

CHECK = "checks: [{type: text, output: answer.txt}]\n"
TASKS = "tasks: [tasks]\n"
NOOP = "agents: [noop]\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TASKS + NOOP + "repeat: 3", ":3: repeat: unknown key. Did you mean 'repeats'?"),
        (TASKS + NOOP + "Repeats: 3", "Did you mean 'repeats'?"),
        (
            TASKS + NOOP + "limits:\n  tiem: 1m",
            ":4: limits.tiem: unknown key. Did you mean 'time'?",
        ),
        (TASKS + NOOP + "limits: {time: soon}", ":3: limits.time: 'soon' is not a duration"),
        (TASKS + NOOP + "limits: {time: 1:30}", "'1:30' is not a duration"),
        (TASKS + NOOP + "limits: {memory: 512}", "Write it with a unit"),
        (TASKS + NOOP + "limits: {cost_usd: 0,5}", "a comma splits a number"),
        (TASKS + NOOP + "budget_usd: 1,5", ":3: budget_usd: should be a plain number"),
        (TASKS + NOOP + "budget_usd: nan", "finite"),
        (TASKS + NOOP + "repeats: 0", ":3: repeats: should be greater than or equal to 1"),
        (TASKS + NOOP + "repeats: 1\nrepeats: 2", ":4: 'repeats' is given twice"),
        (TASKS + NOOP + "sandbox: lokal", ":3: sandbox: there is no sandbox named 'lokal'. Did"),
        (TASKS + NOOP + "image: a.tar", ":3: image: there is no file a.tar"),
        (TASKS + NOOP + "version: 2\nnovelty: 1", "Upgrade worktrial"),
        (TASKS, "'agents' is missing"),
        (TASKS + "agents:\n\t- noop", ":3: not valid YAML"),
        (TASKS + "agents: [noop", "not valid YAML"),
        *(
            (TASKS + f"name: a{end * 3}b: [", ":2: not valid YAML")
            for end in "\u2028\u2029\x85"  # Line ends to YAML, and not to an editor.
        ),
        ("", "the file is empty"),
        ("- a list", "should be keys with values"),
        ("a: &a [*a]", "holds itself"),
        ("a: &a [" + "x," * 999 + "]\nb: &b [" + "*a," * 999 + "]", "more than 200,000 values"),
        ("#" * 2_000_000, "larger than the limit of 1 MB"),
        (b"PK\x03\x04\x14\0\0\0\x08\0\xff", "is not text"),
        ("tasks: [nowhere]\n" + NOOP, "nowhere: no such folder"),
        ("tasks: [builtin:dem]\n" + NOOP, "Did you mean 'builtin:demo'?"),
        ("tasks: none.txt\n" + NOOP, "lists no task"),
        (TASKS + NOOP + "repeats:\xa02\nname: x", "Line 3 has a no-break space"),
        (TASKS + NOOP + "feedback: always", "'none' or 'oracle'"),
        (TASKS + "agents: [{harness: noop, runs_in: host}]", "can run only in the sandbox"),
        (TASKS + "agents: [noop, noop]", "two agents are called 'noop'"),
        (TASKS + "agents:\n- harness: claude_code", ":3: agents[0].harness: there is no harness"),
        (TASKS + "agents:\n- harness: noop\n  modle: x", ":4: agents[0].modle: unknown key. Did"),
        (TASKS + "agents: [claude-code]", "claude-code needs a model"),
        (TASKS + "agents: ['claude-code:claude-opus-4-6']", "as in 'anthropic/claude-opus-4-6'"),
        (TASKS + "agents: ['claude-code:openai/gpt-5']", "speaks Anthropic Messages"),
        (TASKS + "agents: ['noop:openai/gpt-5']", "takes no model"),
        (TASKS + "agents: [command]", "the command harness needs a `command`"),
        (TASKS + "agents: [{harness: noop, price: {inpt: 1}}]", "Did you mean 'input'?"),
        *(
            (TASKS + f"agents: [{{harness: noop, price: {{input: 1, {part}}}}}]", "less than or")
            for part in ("output: 1e308", "tiers: {flex: 1e308}", "fees: {web_searches: 1e308}")
        ),
        (TASKS + "agents: [{harness: noop, env: {A B: c}}]", "should be a variable's name"),
        (TASKS + "agents: [{harness: noop, files: nowhere}]", "there is no folder nowhere"),
        (TASKS + "agents: [{harness: noop, files: tasks/sum/solution}]", "is part of a task"),
    ],
    ids=range(47),
)
def test_a_bad_experiment(files, text, expected):
    files.task()
    write(files.root, {"experiment.yaml": text, "none.txt": "# nothing yet"})
    assert any(expected in problem for problem in problems()), problems()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"settings": {"efort": "low"}}, "settings.efort: unknown key. Did you mean 'effort'?"),
        ({"harness": "opencode", "settings": {"effort": "hgih"}}, "'high'"),
        ({"harness": "mini-swe-agent", "bridges": ["shell"]}, "has no MCP"),
        ({"harness": "codex"}, "speaks OpenAI Responses"),
        ({"base_url": "http://127.0.0.1/v1/messages"}, "should stop before /messages"),
        ({"version": "latest"}, "should be an exact one"),
        ({"base_url": "localhost:80"}, "should look like http://"),
        ({"base_url": "http://me:hunter2@127.0.0.1"}, "may hold no password"),
        ({"api_key_env": "sk-ant-hunter2"}, "not the key itself"),
        ({"env": {"TOKEN": "Bearer hunter2-real-key"}}, "holds a real API key"),
        ({"files": "agent"}, "config.py holds a real API key"),
        ({"model": "anthropic/unheard-of"}, "has no known price"),
        ({"model": "scripted/m"}, "go together"),
    ],
)
def test_a_bad_model_agent_is_refused_without_repeating_secrets(
    files, monkeypatch, change, expected
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hunter2-real-key")
    files.task()
    write(files.root, {"agent/config.py": "KEY = 'hunter2-real-key'"})
    agent = {"harness": "claude-code", "model": "anthropic/claude-sonnet-4-6"}
    files.experiment(agent | change, budget_usd=5)
    (problem,) = problems()
    assert expected in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"task.yaml": "title: x"}, "task.yaml:1: 'checks' is missing"),
        ({"task.yaml": "checks: []"}, "should have at least one item"),
        ({"task.yaml": CHECK + "teir: x"}, "task.yaml:2: teir: unknown key. Did you mean 'tier'?"),
        ({"task.yaml": "checks:\n- type: tabel"}, ":2: checks[0].type: there is no check named"),
        ({"task.yaml": "checks:\n- output: a"}, "Choose from: answer, array, calls"),
        ({"task.yaml": "checks:\n- type: text\n  ouput: a"}, ":3: checks[0].ouput: unknown key"),
        ({"task.yaml": "checks: [{type: text, output: answr.txt}]"}, "Did you mean 'answer.txt'?"),
        ({"task.yaml": "checks: [{type: text, output: ../x}]"}, "a path inside its folder"),
        ({"task.yaml": "checks: [{type: text, output: output/answer.txt}]"}, "already relative"),
        ({"task.yaml": CHECK.replace("}", ", weight: 0}")}, "a weight above 0"),
        (
            {"task.yaml": "checks: [{type: script, run: python3 grader/g.py}]"},
            "no file tasks/sum/gr",
        ),
        ({"task.yaml": CHECK + "os: windows"}, "needs Windows"),
        ({"task.yaml": None}, "task.yaml: no such file"),
        ({"task.yaml": None, "task.yml": CHECK}, "rename it to task.yaml"),
        ({"input/numbers.txt": None, "Inputs/a": ""}, "rename this folder to input"),
        ({"instruction.md": None}, "instruction.md: no such file"),
        ({"instruction.md": " \n"}, "Say what the agent must do"),
        ({"solution/solve.sh": None}, "has no solution/solve.sh for oracle"),
    ],
    ids=range(18),
)
def test_a_bad_task(files, changed, expected):
    files.task(files=changed)
    files.experiment("oracle")
    assert any(expected in problem for problem in problems()), problems()


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("../reference/answer.txt", "a link into reference/"),
        ("../solution", "a link into solution/"),
        ("..", "a link to a folder that holds it"),
        ("nowhere", "leads nowhere"),
        ("link", "leads nowhere"),
    ],
)
def test_a_bad_link_in_the_input(files, target, expected):
    (files.task() / "input/link").symlink_to(target)
    files.experiment("noop")
    assert expected in problems()[0]


def test_a_pipe_in_a_task_is_refused_and_not_waited_on(files):
    os.mkfifo(files.task() / "input/pipe")
    files.experiment("noop")
    assert "neither a file nor a folder" in problems()[0]


def test_flags_replace_the_files_settings_and_errors_name_the_flag(files):
    files.task(limits={"time": "1h30m", "tokens": 5})
    files.experiment("oracle", repeats=2, limits={"tokens": 9})
    trials = plan(agents=["noop"], repeats=3).trials()
    assert [(t.record.system, t.limits.time, t.limits.tokens) for t in trials] == [
        ("noop", 5400, 9)
    ] * 3
    assert problems(agents=["nop"]) == (
        "--agent: there is no harness named 'nop'. Did you mean 'noop'?",
    )
    assert problems(only_tasks=["sun"]) == ("--only-task: there is no 'sun'. Did you mean 'sum'?",)
    assert "not a run folder" in problems(out=Path("tasks"))[0]
    assert "inside the task" in problems(out=Path("tasks/sum/input/run"))[0]


def test_paths_are_relative_to_the_file_that_holds_them(files):
    files.task("a")
    files.task("b")
    lists = {"lists/some.txt": "\ufeff# chosen\r\n\r\n..\\tasks\\b  # why\r\n"}
    write(files.root, lists | {"deep/e.yaml": "tasks: ../lists/some.txt\n" + NOOP})
    made = asyncio.run(make_plan(RunOptions(Path("deep/e.yaml"))))
    assert ([task.id for task in made.tasks], made.run.path) == (["b"], files.root / "runs/e")


def test_values_stay_as_they_were_written(files):
    files.task(files={"task.yaml": CHECK + "id: 007\ntier: no\noccupation: 13-2011\ntitle: 1.10"})
    files.experiment("noop")
    (task,) = plan().tasks
    assert (task.id, task.labels) == (
        "007",
        {"tier": "no", "occupation": "13-2011", "title": "1.10"},
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_make_the_same_trials(files, encoding):
    task = files.task()
    files.experiment("noop")
    before = trial_ids()
    for path in (task / "task.yaml", task / "instruction.md", files.root / "experiment.yaml"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert trial_ids() == before


@pytest.mark.parametrize(
    ("task_files", "agent", "experiment", "same"),
    [
        ({"instruction.md": "Other."}, {}, {}, False),
        ({"input/numbers.txt": "1"}, {}, {}, False),
        ({"../../agent/main.sh": "other"}, {}, {}, False),
        ({}, {"command": "other"}, {}, False),
        ({}, {"env": {"A": "b"}}, {}, False),
        ({}, {"settings": {"a": 1}}, {}, False),
        ({}, {}, {"limits": {"time": "1m"}}, False),
        ({}, {}, {"sandbox": "process"}, False),
        ({}, {}, {"feedback": "none"}, False),
        ({}, {"runs_in": "host"}, {}, False),
        ({"reference/answer.txt": "other"}, {}, {}, True),
        ({"solution/solve.sh": "other"}, {}, {}, True),
        ({"task.yaml": CHECK + "title: Other"}, {}, {}, True),
        ({"input/__pycache__/x.pyc": "", "input/.DS_Store": ""}, {}, {}, True),
        ({}, {"name": "renamed"}, {}, True),
        ({}, {}, {"concurrency": 9, "budget_usd": 3, "repeats": 2}, True),
    ],
    ids=range(16),
)
def test_what_a_trials_identity_rests_on(files, task_files, agent, experiment, same):
    task = files.task()
    write(files.root, {"agent/main.sh": ""})
    files.experiment(command("true", files="agent"))
    (before,) = trial_ids()
    write(task, task_files)
    files.experiment(command("true", files="agent") | agent, **experiment)
    assert (before in trial_ids()) == same


def test_one_system_under_two_names_is_measured_twice(files):
    files.task()
    files.experiment(command("true", "a"), command("true", "b"))
    assert len(set(trial_ids())) == 2


KEYS = "tasks agents limits time harness model env settings files script checks type key output run"
junk = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 1.5, "", "\0", "a/b", "~x", "noop", "command", "table", "x" * 300]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
    max_leaves=5,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=250)
@given(st.sampled_from(KEYS.split()), junk, st.sampled_from(["top", "agent", "check"]))
def test_no_value_causes_anything_but_a_clear_error(files, key, value, where):
    def at(place):
        return {key: value} if where == place else {}

    files.task(checks=[{"type": "table", "output": "answer.txt"} | at("check")])
    files.experiment(command("true", model="openai/m") | at("agent"), **at("top"))
    try:
        assert plan().trials()
    except InputError as refusal:
        assert all(refusal.problems)
