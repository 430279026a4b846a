"""The conformance suites pass the engine's own plugins, and fail broken ones."""

import pytest
from support import FIXTURES, write
from support.manual import examples

from worktrial import plugins, testing
from worktrial.core.errors import Fault
from worktrial.core.places import BUNDLED

pytestmark = pytest.mark.usefixtures("bubblewrap")
CHECK = examples("docs/extending/checks.md", "python")[0]


class TestTable(testing.CheckSuite):
    name = "table"
    settings = {"output": "a.csv", "key": "id"}
    task_files = {"reference/a.csv": "id,n\na,1\nb,2\n"}
    right = {"a.csv": "id;n\nb;2\na;1\n"}
    wrong = {"a.csv": "id,n\na,1\nb,3\n"}


class TestCommand(testing.HarnessSuite):
    name = "command"
    agent = {"command": "python3 $WORKTRIAL_AGENT/main.py", "files": str(BUNDLED / "demo/agent")}

    def test_an_unknown_setting_is_refused_before_any_trial(self, run):
        """The user's own command may have any."""
        assert run(settings={"no_such_setting": 1})["score"] == 1


class TestNative(testing.TaskFormatSuite):
    name = "native"
    example = next(BUNDLED.glob("demo/tasks/*/solution")).parent


class TestAleLogs(testing.ReaderSuite):
    name = "ale"
    example = FIXTURES / "logs/ale"


class TestLmEvalLogs(testing.ReaderSuite):
    name = "lm-eval"
    example = FIXTURES / "logs/lm-eval"
    benchmark = "picks"


class TestABrokenCheck:
    name, settings = "broken", {"output": "a.txt", "max_words": 2}
    task_files, right, wrong, sandbox = {}, {"a.txt": "one"}, {"a.txt": "a b c"}, None
    grade = testing.CheckSuite.grade

    def break_it(self, folder, old, new):
        assert old in CHECK
        self.file = write(folder, {"broken.py": CHECK.replace(old, new)}) / "broken.py"

    def test_that_passes_everything_fails(self, grade, tmp_path):
        self.break_it(tmp_path, "float(fits)", "1.0")
        with pytest.raises(AssertionError):
            testing.CheckSuite.test_a_wrong_output_loses_marks_and_is_told_why(self, grade)

    def test_that_crashes_on_junk_fails(self, grade, tmp_path):
        reading = "grading.submission.files.find(wanted.output).source.read_text()"
        self.break_it(tmp_path, "read_output(grading.submission, wanted.output)", reading)
        with pytest.raises(Fault, match="UnicodeDecodeError"):
            testing.CheckSuite.test_junk_is_a_score_and_no_fault(self, grade, "random bytes")


def test_every_exported_name_exists():
    for module in (plugins, testing):
        assert all(getattr(module, name) is not None for name in module.__all__)
    with pytest.raises(AttributeError):
        plugins.NoSuchName  # noqa: B018
