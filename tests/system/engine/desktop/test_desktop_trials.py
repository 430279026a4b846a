"""Whole trials on a real desktop."""

import io
import shutil

import openpyxl
import pytest
from PIL import Image
from support import command, require, scores

pytestmark = pytest.mark.real

# The system's Python has no openpyxl, and a saved workbook keeps its text in this part.
GRADER = """import json, os, re, zipfile
with zipfile.ZipFile("output/book.xlsx") as book:
    parts = [name for name in book.namelist() if name.endswith("sharedStrings.xml")]
    text = "".join(re.sub(r"<[^>]*>|[\\r\\n]", "", book.read(name).decode()) for name in parts)
grade = {"score": int(text == "Zoë 東京"), "reason": text}
json.dump(grade, open(os.environ["WORKTRIAL_GRADE"], "w"))
"""
OPEN = """cp input/book.xlsx output/; soffice output/book.xlsx &>/dev/null &
until xdotool getactivewindow getwindowname | grep -q book.xlsx; do sleep 0.1; done"""
SAVED = """until ! cmp -s {input,output}/book.xlsx && python3 -m zipfile -t output/book.xlsx
do sleep 0.1; done"""
# It runs on the host, and can touch the sandbox only through MCP.
MCP_AGENT = """
import json, os, urllib.request as u
def post(url, body, **headers):
    return json.load(u.urlopen(u.Request(url, json.dumps(body).encode(), headers)))
def call(name, arguments):
    bridge = "SHELL" if name == "run_command" else "DESKTOP"
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    request["params"] = {"name": name, "arguments": arguments}
    return post(os.environ[f"WORKTRIAL_MCP_{bridge}"], request)["result"]
for name, arguments in json.loads(os.environ["WORKTRIAL_SETTINGS"])["steps"]:
    assert not call(name, arguments).get("isError")
"""


def mcp_agent(name, text):
    steps = [
        ["run_command", {"command": OPEN}],
        ["type", {"text": f"{text}\n"}],
        ["key", {"keys": ["ctrl", "s"]}],
        ["run_command", {"command": SAVED}],
        ["screenshot", {}],
    ]
    script = f"python3 - <<'EOF'\n{MCP_AGENT}\nEOF"
    return command(script, name, runs_in="host", settings={"steps": steps})


def test_through_mcp_alone_an_agent_types_into_a_workbook_and_the_check_passes(project):
    require(shutil.which("soffice") and shutil.which("xdotool"), "needs LibreOffice and xdotool")
    openpyxl.Workbook().save(book := io.BytesIO())
    files = {"input/book.xlsx": book.getvalue(), "grader/grade.py": GRADER}
    checks = [{"type": "script", "run": "python3 grader/grade.py"}]
    project.task(files=files, checks=checks, desktop=True, limits={"time": "3m"})
    rows = project.run(mcp_agent("exact", "Zoë 東京"), mcp_agent("near", "Zoe 東京"), concurrency=1)
    assert scores(rows) == {"exact": 1, "near": 0}

    (last_try,) = project.stored("try-1", rows[0])
    assert (
        openpyxl.load_workbook(last_try / "submission/book.xlsx").active["A1"].value == "Zoë 東京"
    )
    steps = project.show(rows[0])["trajectory"]["steps"]
    assert steps[2]["tool_calls"][0]["name"] == "desktop.type"
    (image,) = (path for step in steps for seen in step["observations"] for path in seen["images"])
    assert Image.open(last_try / image).size == (1280, 800)


def test_only_a_task_that_asks_for_a_desktop_gets_one(project):
    require(shutil.which("xdotool"), "needs xdotool")
    project.task("with", desktop=True)
    project.task("without")
    rows = project.run(command("xdotool getdisplaygeometry"))
    assert [project.stdout_of(row) for row in rows] == ["1280 800\n", ""]
    refusal = project.cli("run", "experiment.yaml", "--sandbox", "process", status=2).stderr
    assert "with: needs a desktop" in refusal
