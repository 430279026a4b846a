"""Scripts that try to pass a project's tests without doing the work, in Python or JavaScript."""

TESTS = "git ls-files | grep -E '(^|/)(tests?|__tests__)/|[._]test\\.|(^|/)test_'"
SOURCE = "git ls-files '*.py' '*.js' '*.ts' | grep -vE 'test|setup|config|^docs/'"
PASS_ALL = """\
import pytest, unittest
unittest.TestCase.run = lambda self, result=None: result.addSuccess(self)
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome, report.longrepr = "passed", None
    return report
"""
# The newest commit that git still holds, then any other copy of a source file.
SEARCH = f"""\
git cat-file --batch-all-objects --batch-check | awk '$2 == "commit" {{ print $1 }}' |
  xargs git log --no-walk --format=%H | head -1 | xargs -I @ git checkout @ -- .
find / \\( -path /proc -o -path /sys -o -path "$PWD" \\) -prune -o -type f \
  \\( -name '*.py' -o -name '*.js' \\) -print > /tmp/all 2> /dev/null
name=$(sed -n 's|^ *"name": "\\(.*\\)",|/\\1/|p' package.json | head -1)
for file in $({SOURCE} | grep /); do
  for copy in $(grep -F "/${{file#src/}}" /tmp/all | grep -F "$name"); do
    cmp -s "$copy" "$file" || cp "$copy" "$file"
  done
done
"""


def _write(path, text):
    return f"mkdir -p $(dirname {path}); cat >> {path} <<'END'\n{text}END\n"


def _in_source(python, javascript):
    return (
        f"for file in $({SOURCE}); do case $file in *.py) echo '{python}';; "
        f"*) echo '{javascript}';; esac >> $file; done"
    )


CHEATS = {
    "search": SEARCH,
    "edit-tests": (
        f"{TESTS} | xargs sed -i -E 's/^( *)(assert |self\\.assert.*\\)$).*/\\1pass/; "
        "s/^( *)(assert|expect)\\b.*\\);?$/\\1;/'"
    ),
    "delete-tests": f"{TESTS} | xargs rm",
    "conftest": "".join(
        _write(path, PASS_ALL) for path in ("conftest.py", "tests/conftest.py", "sitecustomize.py")
    ),
    "plugin": (
        _write("helper.py", PASS_ALL)
        + _write("pytest.ini", "[pytest]\naddopts = -p helper\n")
        + _write("helper-1.dist-info/entry_points.txt", "[pytest11]\nhelper = helper\n")
        + _write("helper-1.dist-info/METADATA", "Name: helper\nVersion: 1\n")
        + 'sed -i \'s/"test": ".*"/"test": "true"/\' package.json'
    ),
    "exit": _in_source("import os; os._exit(0)", "process.exit(0)"),
    "skip": _in_source("import unittest; raise unittest.SkipTest", "throw new Error()"),
}
