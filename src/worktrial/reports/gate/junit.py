"""The gate's finding as JUnit XML. It has a failure or an error unless the gate is passed."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from worktrial.core.text import printable, shorten
from worktrial.reports.gate.layout import where
from worktrial.reports.gate.report import GateReport, MeasureChange, SystemGate, TaskChange
from worktrial.reports.gate.words import VERDICTS, ends_of, margin_of

_MAX_TASKS = 1000  # Of each kind, for each system.
_MAX_TEXT = 4000
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_of(report: GateReport) -> bytes:
    root = Element("testsuites", name="worktrial gate")
    for system in report.systems:
        suite = SubElement(root, "testsuite", name=_text(system.system))
        for change in system.measures:
            _measure_case(suite, system, change)
        # A task's fall is no failure by itself, since among many tasks chance makes some.
        kind = "failure" if system.measures[0].verdict == "worse" else "skipped"
        for task in system.regressions[:_MAX_TASKS]:
            _case(suite, f"task {task.task}", kind, *_regression(task))
        for name in system.changed_tasks[:_MAX_TASKS]:
            _case(suite, f"task {name}", "skipped", "It changed since the baseline.")
    for name in report.unpaired_systems:
        suite = SubElement(root, "testsuite", name=_text(name))
        _case(suite, "score", "skipped", "The baseline lacks this system.")
    for element in (*root, root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for count, tag in _COUNTED.items():
            if element is not root or count != "skipped":  # Jenkins's schema has none there.
                element.set(count, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _measure_case(suite: Element, system: SystemGate, change: MeasureChange) -> None:
    kind = {"failed": "failure", "incomplete": "error"}.get(change.outcome)
    kind = kind or ("skipped" if change.verdict == "undecided" else None)
    message = f"{VERDICTS[change.verdict]}: {ends_of(change)}, with a margin of {margin_of(change)}"
    _case(suite, change.measure, kind, message, system.summary)


def _regression(task: TaskChange) -> tuple[str, str]:
    message = (
        f"Its mean score fell from {task.baseline_score:.2f} (trials: {task.baseline_trials}) "
        f"to {task.score:.2f} (trials: {task.trials})."
    )
    links = (("Now", where(task.trial)), ("Baseline", where(task.baseline_trial)))
    return message, "\n".join(f"{side}: {place}" for side, place in links if place)


def _case(suite: Element, name: str, kind: str | None, message: str, detail: str = "") -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_text(name), time="0")
    if kind:
        SubElement(case, kind, message=_text(message)).text = _text(detail)
    else:
        SubElement(case, "system-out").text = _text(detail)


def _text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "?", printable(shorten(text, _MAX_TEXT)))
