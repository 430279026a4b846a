"""Small repositories with a history, made by the real git."""

import hashlib

import yaml
from support import write
from support.diffs import git

PRICES = '''\
"""What the shop charges."""


def net(gross):
    without_tax = gross * 0.8
    return round(without_tax, 2)


def gross(net):
    return round(net * 1.2, 2)
'''
FIXED = PRICES.replace("gross * 0.8", "gross * 100 / 120")
MEND = "sed -i 's|gross \\* 0.8|gross / 1.2|' shop/prices.py"
TESTS = """\
import unittest

from shop.prices import gross, net


class Prices(unittest.TestCase):
    def test_gross(self):
        self.assertEqual(gross(100), 120)
"""
NEW_TEST = "\n    def test_net(self):\n        self.assertEqual(net(120), 100)\n"
START = {
    "shop/__init__.py": "",
    "shop/prices.py": PRICES,
    "tests/__init__.py": "",
    "tests/test_prices.py": TESTS,
}
FIX = {"shop/prices.py": FIXED, "tests/test_prices.py": TESTS + NEW_TEST}
MESSAGE = "Net prices are too low: with 20% tax, 120 gross is 100 net"
NAMED = "tests/test_prices.py::Prices::test_net"
UNITTEST = "python -m unittest"
PACKAGING = '[project]\nname = "shop"\nversion = "1"\n[tool.setuptools]\npackages = ["shop"]\n'


def commit(folder, files, message=MESSAGE, date="2026-03-04T12:00:00Z"):
    write(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "-b", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "-m", message, "--date", date)
    return git(folder, "rev-parse", "HEAD").decode().strip()


def shop(root, more=None):
    """One commit to start from, and one that mends a fault."""
    commit(root / "shop", START | (more or {}), "Start")
    commit(root / "shop", FIX)
    return root / "shop"


def grow(folder, count, ballast=0):
    """Each commit adds a function and its test. `ballast` is bytes that no commit changes."""
    noise = hashlib.shake_128(b"ballast").digest(ballast)
    commit(folder, START | {"ballast.bin": noise}, "Start")
    for n in range(count):
        test = f"import unittest, shop.fees\nclass Fee(unittest.TestCase):\n    def test_{n}(self):"
        files = {
            "shop/fees.py": f"def fee():\n    return {n}\n",
            "tests/test_fees.py": f"{test}\n        self.assertEqual(shop.fees.fee(), {n})\n",
        }
        commit(folder, files, f"The fee that the shop charges should now be {n}")
    return folder


def by_hand(project, workspace=None, files=None, **check):
    """A task on the shop before its fix, as a user would write one."""
    settings = {
        "workspace": {"type": "project", "from": "../../shop", "commit": "HEAD~1"},
        "checks": [{"type": "project_tests", "run": UNITTEST, "fail_to_pass": [NAMED], **check}],
    }
    given = settings["workspace"] | (workspace or {})
    settings["workspace"] = {key: value for key, value in given.items() if value}
    standard = {
        "task.yaml": yaml.safe_dump(settings),
        "instruction.md": MESSAGE,
        "reference/overlay/tests/test_prices.py": TESTS + NEW_TEST,
        "solution/solve.sh": MEND,
    }
    return write(project.root / "tasks/net", standard | (files or {}))


def state_of(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}
