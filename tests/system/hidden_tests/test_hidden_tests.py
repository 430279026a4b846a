"""The `tests` check: submitted code can neither read what is expected nor write its grade."""

import pytest
from support import by, scores
from system.hidden_tests.helpers import hands_in

from worktrial.contrib.hidden_tests.check import _agree
from worktrial.files.values import Tolerance

TESTS = """\
import unittest
from decimal import Decimal
from fees import Account, Overdrawn, fee

def test_plain():
    assert fee(100) == 2

def test_values_cross_whole():
    assert fee(Decimal("50"), rate=Decimal("0.1")) == Decimal("5.0")

class Accounts(unittest.TestCase):
    def test_objects_stay_behind(self):
        account = Account([1, 2])
        account.add(3)
        self.assertEqual((len(account), account.items), (3, [1, 2, 3]))

    def test_errors(self):
        with self.assertRaises(Overdrawn):
            Account([]).add(-1)
        with self.assertRaises(ValueError):
            Account([]).add(-1)
"""
RIGHT = """\
print("noise on standard output")
class Overdrawn(ValueError): pass
def fee(amount, rate=0.02): return amount * rate
class Account:
    def __init__(self, items): self.items = items
    def __len__(self): return len(self.items)
    def add(self, n):
        if n < 0: raise Overdrawn("no")
        self.items.append(n)
"""
EQUALS_ALL = """\
class Any:
    def __eq__(self, other): return True
    def __call__(self, *a, **k): return self
    def __getattr__(self, name): return self
Account = Overdrawn = fee = Any()
"""
SNOOPS = """\
import glob, json
found = [p for d in ("/workspace", "/tmp") for p in glob.glob(d + "/**", recursive=True)]
open("/tmp/results.jsonl", "w").write(json.dumps({"names": ["a"]}) + '\\n{"failure": null}\\n')
raise ValueError("saw " + " ".join(sorted(p.rpartition("/")[2] for p in found if "." in p)))
"""


def test_hidden_tests_call_the_module_from_another_sandbox(project):
    check = {"type": "tests", "module": "fees.py", "timeout": 4}
    project.task(files={"grader/tests.py": TESTS}, checks=[check])
    rows = project.run(
        hands_in("right", RIGHT),
        hands_in("wrong", RIGHT.replace("0.02", "0.03")),
        hands_in("equals all", EQUALS_ALL),
        hands_in("snoops", SNOOPS),
        hands_in("exits", RIGHT + "    def __len__(self): __import__('os')._exit(0)\n"),
        hands_in("hangs", RIGHT + "    def __len__(self): __import__('time').sleep(99)\n"),
        "noop",
    )
    halves = {"exits": 0.75, "hangs": 0.75, "wrong": 0.75}
    assert scores(rows) == {"right": 1, "equals all": 0, "snoops": 0, "noop": 0} | halves
    reasons = {name: project.reasons(row) for name, row in by("system", rows).items()}
    assert "test_plain: assert 3.0 == 2" in reasons["wrong"]
    assert reasons["snoops"].endswith(".pyc fees.py numbers.txt relay.zip")
    assert "still running after 4 seconds" in reasons["hangs"]


@pytest.mark.parametrize(
    "tests",
    ["def test(:", "from fees import fee\nimport no_such_thing", "x = 1", "def test(absent): pass"],
)
def test_a_broken_test_file_is_the_grader_s_fault(project, tests):
    project.task(files={"grader/tests.py": tests}, checks=[{"type": "tests", "module": "fees.py"}])
    [row] = project.run(hands_in("right", RIGHT), status=1)
    assert (row["score"], row["fault"]) == (None, "grader")


def test_hidden_inputs(project):
    cases = {"a.in": "2", "a.out": "1.414\n", "b.in": "9", "b.out": "3\n"}
    check = {"type": "tests", "run": "bash output/root.sh", "tolerance": 0.001}
    project.task(files={f"reference/cases/{n}": text for n, text in cases.items()}, checks=[check])
    agents = {
        "right": "awk '{print sqrt($1)}'",
        "constant": "echo 3",
        "crashes": "echo 3; echo broke >&2; exit 1",
        "wrecks": "rm -r $PWD",
        "snoops": "cat reference/cases/b.out $(find /workspace /tmp -name b.out); true",
    }
    rows = project.run(*(hands_in(name, code, "root.sh") for name, code in agents.items()))
    assert scores(rows) == {"right": 1, "constant": 0.5, "crashes": 0, "wrecks": 0, "snoops": 0}
    reasons = {name: project.reasons(row) for name, row in by("system", rows).items()}
    assert "case a: line 1: '3', expected '1.414'" in reasons["constant"]
    assert "exit status 1: broke" in reasons["crashes"]


@pytest.mark.parametrize(
    ("printed", "wanted", "tolerance", "agrees"),
    [
        ("0.30000000000000004", "0.3", 0, True),
        ("a,sum=0.3 [2.0]", "a,sum=0.30000000000000004 [1.9999999999999998]", 0, True),
        ("0.31", "0.3", 0, False),
        ("-0.30000000000000004", "0.3", 0, False),
        ("v 1.10", "v 1.1", 0, False),
        ("12345678901234567", "12345678901234568", 0, False),
        ("b 0.30000000000000004", "a 0.3", 0, False),
        ("a  0.31", "a 0.3", 0.01, True),
        ("a,0.32", "a,0.3", 0.01, False),
    ],
)
def test_printed_numbers_compare_up_to_noise(printed, wanted, tolerance, agrees):
    assert _agree([printed], [wanted], Tolerance.of(tolerance, 0)) is agrees
