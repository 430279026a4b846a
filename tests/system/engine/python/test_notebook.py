"""The example notebook and the guide, in a real kernel."""

import subprocess
import sys

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient
from support import ROOT, wait_until, write
from support.manual import examples

import worktrial

pytestmark = pytest.mark.real
NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))
GUIDE = "docs/guides/use-python.md"


@pytest.fixture
def kernel_env(files, empty_cache, monkeypatch):
    """A user's kernel knows nothing of pytest, and this one nothing of a user's settings."""
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, files.env.setdefault(name, str(files.root / ".jupyter")))
    return files.env | {"WORKTRIAL_CACHE": str(empty_cache)}


def shown(notebook, kind):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return [output.data[kind] for output in outputs if kind in output.get("data", ())]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_is_committed_without_outputs(path):
    nbformat.validate(notebook := nbformat.read(path, 4))
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_from_a_data_frame_to_a_report_a_chart_an_evaluator_and_an_export(files, kernel_env):
    notebook = nbformat.read(ROOT / "examples/from-a-data-frame.ipynb", 4)
    check = """
low, high = session.estimate().score_interval
assert low < new.mean() < high and len(session.estimate().tasks_used) == 30
assert before.passed and {row.score for row in before} == {1} and gate.verdict == "worse"
"""
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, timeout=300).execute(env=kernel_env)
    nbformat.write(notebook, files.root / "executed.ipynb")

    pages = shown(notebook, "text/html")
    assert any("simulated-16" in page and "data:image/svg" in page for page in pages)
    assert any("<progress" in page and "24/24 done" in page for page in pages)
    assert any("is worse than its baseline" in page for page in pages)
    assert len(shown(notebook, "image/png")) == 1 and (files.root / "comparison.png").exists()
    assert worktrial.evaluator.audit("evaluator") and worktrial.verify("card")
    assert "Simulated support tasks" in (files.root / "card/card.md").read_text()


STALLING = """\
import pathlib, time, worktrial

def answer(turn):
    with open("calls", "a") as calls:
        calls.write(".")
    while len(open("calls").read()) > 2 and not pathlib.Path("go").is_dir():
        time.sleep(0.05)
    return "2"

questions = [{"question": f"What is {n} - {n} + 2?", "answer": 2} for n in range(4)]
"""


@pytest.mark.parametrize("call", ["worktrial.run", "await worktrial.arun"])
def test_an_interrupted_cell_resumes(files, kernel_env, call):
    cell = f"run = {call}(tasks=questions, agents=answer, concurrency=1)"
    calls = files.root / "calls"
    manager, kernel = start_new_kernel(env=kernel_env)
    try:
        assert kernel.execute_interactive(STALLING)["content"]["status"] == "ok"
        kernel.execute(cell, stop_on_error=False)
        wait_until(lambda: calls.exists() and len(calls.read_text()) == 3)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=60)["content"]["status"] == "error"
        statuses = sorted(row.status for row in worktrial.trials("runs/questions"))
        assert statuses == ["graded", "graded", "pending", "pending"]
        (files.root / "go").mkdir()
        assert kernel.execute_interactive(cell, timeout=120)["content"]["status"] == "ok"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel()
    assert [row.score for row in worktrial.trials("runs/questions")] == [1] * 4
    assert len(calls.read_text()) == 5


@pytest.mark.suite("docs")
def test_the_guides_examples(files, kernel_env):
    blocks = examples(GUIDE, "python")
    (test,) = [block for block in blocks if "worktrial_run" in block]
    script = "\n".join(block for block in blocks if block is not test)
    function = "import worktrial\n" + blocks[0][blocks[0].index("def answer") :].split("\n\n")[0]
    questions = "question,answer\nWhat is 2 + 2?,4\n"
    written = {"guide.py": script, "test_it.py": test, "support.py": function}
    write(files.root, written | {"questions.csv": questions})

    def printed(*command):
        return subprocess.check_output([sys.executable, *command], env=kernel_env, text=True)

    assert "False ['questions/sum-" in printed("guide.py")
    assert (files.root / "leaderboard.pdf").exists()
    for line in examples(GUIDE, "sh")[0].splitlines():
        assert "1 passed" in printed("-m", *line.partition("#")[0].split(), "--basetemp=temporary")
