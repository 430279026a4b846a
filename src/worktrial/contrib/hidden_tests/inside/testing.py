"""Runs pytest on the hidden tests, with a stand-in for the submitted module.

Results are written a line at a time, so that those before a time-out are kept.
"""

from __future__ import annotations

import ast
import functools
import inspect
import json
import os
import sys
import tempfile
import types
import unittest
from pathlib import Path
from typing import IO, Any, Iterator
from unittest import mock

import pytest
from _pytest.monkeypatch import derive_importpath

from . import proxies, survey
from .imports import Importer, StandIn
from .operations import event_loop
from .patches import Patches
from .relay import Link
from .surroundings import SUBMISSION

_MAX_REASON = 300
_SETTINGS = """\
[pytest]
tmp_path_retention_policy = failed
filterwarnings = ignore::pytest.PytestUnknownMarkWarning
"""


class _Async:
    """Runs async tests and fixtures on one event loop, with a mark or without."""

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        function = fixturedef.func
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            fixturedef.func = self._as_plain_fixture(function)
        return (yield)

    @staticmethod
    def _as_plain_fixture(function: Any) -> Any:
        unbound, run = getattr(function, "__func__", function), event_loop().run_until_complete

        def fixture(*args: Any, **kwargs: Any) -> Iterator[Any]:
            made = unbound(*args, **kwargs)
            yield run(made.__anext__() if inspect.isasyncgen(made) else made)
            if inspect.isasyncgen(made):
                run(_exhaust(made))

        return fixture if unbound is function else types.MethodType(fixture, function.__self__)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: Any) -> None:
        test = item.obj

        @functools.wraps(test)
        def finished(*args: Any, **kwargs: Any) -> None:
            result = test(*args, **kwargs)
            if inspect.isawaitable(result):
                result = event_loop().run_until_complete(result)
            if inspect.isgenerator(result) or inspect.isasyncgen(result):
                pytest.fail("never ran: it has a yield")
            if result is False:
                pytest.fail("it returned False")

        if not isinstance(item.instance, unittest.IsolatedAsyncioTestCase):
            item.obj = finished


async def _exhaust(generator: Any) -> None:
    async for _ in generator:
        pass


class _Results:
    """A test passes only if it was called, and nothing at all went wrong."""

    def __init__(self, file: IO[str], link: Link, test_file: Path) -> None:
        self._file, self._link, self._test_file = file, link, test_file
        self.modules: set[str] = set()  # The submission's.
        self._failure: str | None = None
        self._was_called = False

    def write(self, **line: object) -> None:
        with self._link.patches.lifted():
            print(json.dumps(line), file=self._file, flush=True)

    def blame(self, error: BaseException) -> None:
        """For a test file or a conftest.py that could not be imported."""
        cause: Any = getattr(error, "cause", None) or error
        if isinstance(error, pytest.Collector.CollectError):
            cause = error.__cause__ or error
        link = self._link
        is_own = isinstance(cause, (ModuleNotFoundError, SyntaxError)) and not link.raised
        whose = "tests" if is_own or not link.asked else "submission"
        self.write(**{whose: f"{type(cause).__name__}: {cause}"[:_MAX_REASON]})

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self) -> Iterator[None]:
        try:
            return (yield)
        except BaseException as error:
            self.blame(error)
            raise

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Any:
        report = yield
        if not report.passed:
            self.blame(report.call.excinfo.value)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: Any) -> Any:
        if self._link.codec.is_foreign(obj):  # The submitted code brings no tests of its own.
            return []
        if isinstance(obj, type) and not name.startswith("Test") and not obj.__subclasses__():
            lines = map(self._line_of, vars(obj).values())
            if not issubclass(obj, unittest.TestCase) and self._written.keys() & lines:
                return pytest.Class.from_parent(collector, name=name)  # pytest would pass it over.
        return None

    @functools.cached_property
    def _written(self) -> dict[int, str]:
        return survey.written_tests(ast.parse(self._test_file.read_bytes()))

    def _line_of(self, test: Any) -> int | None:
        test = getattr(test, "__func__", test)
        code = getattr(inspect.unwrap(test), "__code__", None) if callable(test) else None
        return code.co_firstlineno if code and code.co_filename == str(self._test_file) else None

    def pytest_collection_finish(self, session: Any) -> None:
        items = session.items
        lines = {self._line_of(item.obj) for item in items}
        # A decorator may hide which function a test is. Then its name has to do.
        hidden = {i.originalname for i in items if self._line_of(i.obj) not in self._written}
        sources = [self._test_file, *self._test_file.parent.glob("conftest.py")]
        self.write(
            names=[item.nodeid.partition("::")[2] for item in items],
            uncollected=[
                n for at, n in self._written.items() if at not in lines and n not in hidden
            ],
            counted_by_module=any(
                survey.is_counted_by(ast.parse(path.read_bytes()), self.modules) for path in sources
            ),
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        self._failure, self._was_called, unanswered = None, False, self._link.unanswered
        outcome = yield
        if self._link.unanswered > unanswered:  # Even if the test caught that.
            self._fail("the submitted code ended, or gave no answer")
        if not self._was_called:
            self._fail("never ran")
        self.write(failure=self._failure)
        return outcome

    def pytest_runtest_makereport(self, call: Any) -> None:
        if call.excinfo and isinstance(call.excinfo.value, pytest.FixtureLookupError):
            self.write(tests=f"there is no fixture '{call.excinfo.value.argname}'")

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._was_called |= report.when == "call"
        if hasattr(report, "wasxfail"):
            self._fail("never ran as a test: it is marked xfail")
        elif report.skipped:
            self._fail("never ran: it was skipped")
        elif report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self._fail(crash.message if crash else str(report.longrepr))

    def pytest_warning_recorded(self, warning_message: Any) -> None:
        text = str(warning_message.message)
        if "was never awaited" in text and warning_message.filename != SUBMISSION:
            self._fail("never ran to its end: a coroutine was not awaited")

    def _fail(self, why: str) -> None:
        self._failure = self._failure or why.strip().partition("\n")[0][:_MAX_REASON] or "it failed"


class _Temporaries:
    """Puts what `tempfile` makes where the submitted code sees it too."""

    def __init__(self, shared: str) -> None:
        self._shared = shared

    def pytest_sessionstart(self) -> None:
        tempfile.tempdir = self._shared


def _async_fixture(*args: Any, loop_scope: object = None, **settings: Any) -> Any:
    return pytest.fixture(*args, **settings)


def _report_patches(patches: Patches) -> None:
    enter, set_attribute = mock._patch.__enter__, pytest.MonkeyPatch.setattr

    def entering(self: Any) -> Any:
        patches.watch(self.getter(), self.attribute)
        return enter(self)

    def setting(self: Any, target: Any, name: Any, *rest: Any, **more: Any) -> None:
        if type(target) is str:
            attribute, owner = derive_importpath(target, raising=False)
            patches.watch(owner, attribute)
        else:
            patches.watch(target, name)
        set_attribute(self, target, name, *rest, **more)

    mock._patch.__enter__ = entering  # type: ignore[method-assign]
    pytest.MonkeyPatch.setattr = setting  # type: ignore[method-assign]


def _relay_inspection(name: str) -> None:
    """These go by an object's code or flags, which a stand-in does not have."""
    own = getattr(inspect, name)

    def inspecting(target: Any) -> Any:
        target = target.__remote__[0] if isinstance(target, StandIn) else target
        is_theirs = proxies.is_remote(target) or isinstance(target, proxies.RemoteType)
        return proxies.Peer.ask("inspect", name, target) if is_theirs else own(target)

    setattr(inspect, name, inspecting)


def run_tests(shared: str, results_path: str, test_path: str, module_path: str, meant: str) -> None:
    link, test_file = Link(serving=False, shared=shared), Path(test_path).resolve()
    link.ask("list", ())  # If the other side did not start, that is not the submission's doing.
    link.asked = 0
    module, settings = Path(module_path), Path(results_path).with_name("pytest.ini")
    name = module.parent.name if module.stem == "__init__" else module.stem
    _report_patches(link.patches)
    for question in ("getsource", "isabstract", "isgeneratorfunction", "isasyncgenfunction"):
        _relay_inspection(question)
    settings.write_text(_SETTINGS)
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
    # Tests that were written for that plugin need only its decorator.
    shim = sys.modules["pytest_asyncio"] = types.ModuleType("pytest_asyncio")
    vars(shim)["fixture"] = _async_fixture
    grader = Path("grader").resolve()
    with open(results_path, "w") as file:
        results = _Results(file, link, test_file)
        importer = Importer(name, module_path, json.loads(meant), results.write)
        results.modules = importer.names
        sys.path.insert(0, str(test_file.parent))
        sys.modules.pop(name, None)
        sys.meta_path.insert(0, importer)
        options = [f"--rootdir={grader}", f"--confcutdir={grader}", f"--basetemp={shared}/pytest"]
        options += ["-c", str(settings), "-q", "--tb=short", "-pno:cacheprovider"]
        pytest.main([*options, str(test_file)], [results, _Async(), _Temporaries(shared)])
