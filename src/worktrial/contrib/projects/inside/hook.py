"""Has unittest write JUnit XML. Each Python imports it as it starts, while tests are graded."""

from __future__ import annotations

import os
import time
import unittest
from typing import Any

# In the names of reports. A test's own child inherits it, and its report is then overwritten.
_RUN = os.environ.setdefault("WORKTRIAL_RUN", str(time.time_ns()))
_REPORT = f"{os.path.dirname(os.environ['WORKTRIAL_JUNIT'])}/unittest-{_RUN}.xml"
_run = unittest.TextTestRunner.run
_outcomes: list[tuple[Any, str | None, str]] = []  # A test, the tag of its trouble, and why.
_running: list[object] = []


def run(self: Any, test: Any) -> Any:
    if _running:  # A test that runs tests.
        return _run(self, test)
    make = self._makeResult

    def listening() -> Any:
        result = make()
        add = result.addSuccess

        def note(case: Any) -> None:
            _outcomes.append((case, None, ""))
            add(case)

        result.addSuccess = note
        return result

    self._makeResult = listening
    _running.append(self)
    try:
        result = _run(self, test)
    finally:
        _running.pop()
    _outcomes.extend((case, "failure", why) for case, why in result.failures + result.errors)
    _outcomes.extend((case, "skipped", why) for case, why in result.skipped)
    _write()
    return result


def _legal(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def _write() -> None:
    from xml.etree import ElementTree

    suite = ElementTree.Element("testsuite")
    for case, trouble, why in _outcomes:
        if type(case).__module__ != "doctest":  # Those lie in the source, which agents may edit.
            name = getattr(case, "test_case", case).id()  # A subtest counts against its test.
            element = ElementTree.SubElement(suite, "testcase", name=_legal(name))
            element.set("title", _legal(getattr(case, "test_case", case).shortDescription() or ""))
            if trouble:
                last = [line for line in str(why).splitlines() if line[:1].isalpha()][1:2] or [why]
                ElementTree.SubElement(element, trouble, message=_legal(last[0]))
    ElementTree.ElementTree(suite).write(_REPORT, "utf-8")


unittest.TextTestRunner.run = run  # type: ignore[method-assign]
