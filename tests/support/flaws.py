"""Parts of tasks for the tests of `task check`."""

from support import SCRIPT_CHECK

TABLE = "id,net\n" + "".join(f"INV-{n},{n * 37}.25\n" for n in range(1, 9))
TABLE_CHECK = {"type": "table", "output": "open.csv", "key": "id"}
TABLE_TASK = {
    "instruction.md": "Write output/open.csv, with id and net, rounded to cents.",
    "reference/open.csv": TABLE,
    "solution/open.csv": TABLE,
    "solution/solve.sh": "cp solution/open.csv output/",
}
GRADER = """\
import json, os, random
def read(folder):
    try:
        with open(folder + "/answer.txt", encoding="utf-8-sig") as file:
            return file.read().strip()
    except (OSError, ValueError):
        return None
score = float(read("output") == read("reference"))
json.dump({"score": score, "reason": "compared"}, open(os.environ["WORKTRIAL_GRADE"], "w"))
"""
SEEDED = {"generator": "echo $WORKTRIAL_SEED > input/n"}


def script(grader):
    return {"files": {"grader/grade.py": grader}, "checks": [SCRIPT_CHECK]}


def table(files=(), **check):
    return {"files": TABLE_TASK | dict(files), "checks": [TABLE_CHECK | check]}


def with_tests(tests, solved=True):
    solve = "echo 'def fee(x): return 2 * x' > output/fees.py" if solved else None
    files = {"instruction.md": "Write output/fees.py.", "solution/solve.sh": solve}
    files["grader/tests.py"] = "import pytest\nfrom fees import *\n" + tests
    return {"files": files, "checks": [{"type": "tests", "module": "fees.py"}]}


def searched(kind, answer, **check):
    files = {
        "instruction.md": "In a few words, in output/a.md: approve or reject, and which?",
        "input/all.csv": TABLE + "Acme,1\n" + "".join(f"x{n},a long remark\n" for n in range(30)),
        "solution/solve.sh": f"echo {answer} > output/a.md",
    }
    check = {"type": kind, "output": "a.md", "contains": [answer], **check}
    return {"files": files, "checks": [check], "waive": ["leak"]}


ZERO, TWO = "def test_zero(): assert fee(0) == 0\n", "def test_two(): assert fee(2) == 4\n"
