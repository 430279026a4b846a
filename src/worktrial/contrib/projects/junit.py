"""Reads which tests passed: from JUnit XML, or else from Jest's JSON or from TAP."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from worktrial.plugins.text import printable, shorten

SKIPPED, XFAILED = "was skipped", "failed as expected"
_TAP = re.compile(r"^\s*(not )?ok \d+(?: -)? (.*?)(?: # (?i:(skip|todo)).*| # time=.*)?$", re.M)


class Outcome(NamedTuple):
    trouble: str | None  # None if it passed. A test that was skipped did not.
    file: str = ""  # If the report says.
    title: str = ""  # Of a unittest, the first line of its docstring.


def key_of(name: str) -> str:
    """One spelling for `tests/test_a.py::TestB::test_c[1]` and `tests.test_a.TestB.test_c[1]`."""
    head, bracket, case = " ".join(printable(name).split()).partition("[")
    if "::" in head:
        file, _, rest = head.partition("::")
        head = f"{file.removesuffix('.py').replace('/', '.')}.{rest.replace('::', '.')}"
    return head + bracket + case


def outcomes_in(reports: Iterable[bytes], printed: bytes) -> dict[str, Outcome]:
    """Where tests share a name, the later ones are numbered."""
    found = [pair for report in reports for pair in _read(report)]
    outcomes, seen = {}, Counter[str]()
    for name, outcome in found or _read(printed[printed.find(b"<testsuite") :]) or _tap(printed):
        seen[key := key_of(name)] += 1
        outcomes[key if seen[key] == 1 else f"{key} #{seen[key]}"] = outcome
        if outcome.trouble and outcomes[key].trouble is None and outcome.file:
            outcomes[key] = outcome  # pytest lists a test again if its teardown fails.
    return outcomes


def _read(report: bytes) -> list[tuple[str, Outcome]]:
    from lxml import etree  # type: ignore[import-untyped]

    if report.lstrip().startswith(b"{"):
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            return list(_jest(json.loads(report)))
    # Tests print characters that XML does not allow, and reporters pass them on.
    cleaned = re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b"", report)
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, recover=True)
    with contextlib.suppress(etree.XMLSyntaxError):
        root = etree.fromstring(cleaned, parser)
        # A report that was cut short may lack the very line that says a test failed.
        if root is not None and re.search(rb"</testsuites?>\s*(\n[^<]*)?$", cleaned[-65536:]):
            return list(map(_case, root.iter("testcase")))
    return []


def _case(case: Any) -> tuple[str, Outcome]:
    name, group = case.get("name", ""), case.get("classname", "")
    if group == "test":  # Node's own runner calls every class so, and nests its suites.
        group = ".".join(reversed([s.get("name", "") for s in case.iterancestors("testsuite")]))
    trouble = None
    for mark in case.iterchildren("failure", "error", "skipped"):
        said = (mark.get("message") or mark.text or "").strip().partition("\n")[0]
        trouble = SKIPPED if mark.tag == "skipped" else shorten(said, 200) or "failed"
        trouble = XFAILED if mark.get("type") == "pytest.xfail" else trouble
    full = name if name.startswith(group) else f"{group}.{name}"
    return full, Outcome(trouble, case.get("file", ""), key_of(case.get("title", "")))


def _jest(report: Any) -> Iterator[tuple[str, Outcome]]:
    for file in report["testResults"]:
        for test in file["assertionResults"]:
            name = f"{str(file['name']).partition('/project/')[2]} {test['fullName']}"
            yield name, Outcome(None if test["status"] == "passed" else str(test["status"]))


def _tap(printed: bytes) -> list[tuple[str, Outcome]]:
    text = printed.decode(errors="replace")
    if not re.search(r"^1\.\.\d+", text, re.M):
        return []
    return [
        (name, Outcome(SKIPPED if skip else "failed" if failed else None))
        for failed, name, skip in _TAP.findall(text)
    ]
