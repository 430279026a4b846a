"""Lets tests in one sandbox call a module in another, so that neither can touch the other.

`relay.py serve FOLDER` answers for the submitted code. `relay.py test RESULTS FILE MODULE...` runs
the tests, for which each MODULE is a stand-in. A line of JSON passes for each call. Plain values
are copied, and any other object stays where it is, behind a number.
"""

from __future__ import annotations

import builtins
import datetime
import importlib
import json
import operator
import os
import runpy
import sys
import types
import unittest
from decimal import Decimal
from fractions import Fraction
from typing import IO, Any, Callable, Iterator

# Comparison is not among them: an object could claim to equal anything.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "__call__": lambda target, *args, **kwargs: target(*args, **kwargs),
    "__getattr__": getattr,
    "__setattr__": setattr,
    "__len__": len,
    "__iter__": iter,
    "__next__": next,
    "__str__": str,
    "__repr__": repr,
    "__bool__": bool,
    **{
        f"__{name}__": getattr(operator, name)
        for name in ("getitem", "setitem", "delitem", "contains", "add", "sub", "mul", "truediv")
    },
}
FROM_TEXT: dict[type, Callable[[str], Any]] = {
    Decimal: Decimal,
    Fraction: Fraction,
    complex: complex,
    datetime.datetime: datetime.datetime.fromisoformat,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
}
COLLECTIONS = (list, tuple, set, frozenset, bytes)


class Link:
    """One end of the conversation."""

    def __init__(self, serving: bool) -> None:
        # The code under test may print, and read.
        self.incoming: IO[str] = os.fdopen(os.dup(0))
        self.outgoing: IO[str] = os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.serving = serving
        self.objects: list[Any] = [importlib.import_module]
        self.errors: dict[str, type[Exception]] = {}
        self.used = False

    def send(self, message: object) -> None:
        print(json.dumps(message), file=self.outgoing, flush=True)

    def pack(self, value: Any) -> Any:
        if isinstance(value, Remote):
            return ["object", vars(value)["number"]]
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, dict):
            return ["dict", [self.pack(pair) for pair in value.items()]]
        if type(value) in FROM_TEXT:
            return [type(value).__name__, str(value)]
        for kind in COLLECTIONS:
            if isinstance(value, kind):
                return [kind.__name__, [self.pack(item) for item in value]]
        if isinstance(value, type) and issubclass(value, Exception):
            return ["error", [kind.__name__ for kind in value.__mro__]]
        if not self.serving:
            raise TypeError(f"a test cannot pass a {type(value).__name__} to the submission")
        self.objects.append(value)
        return ["object", len(self.objects) - 1]

    def unpack(self, packed: Any) -> Any:
        if not isinstance(packed, list):
            return packed
        name, content = packed
        if name == "object":
            return self.objects[content] if self.serving else Remote(self, content)
        if name == "error":
            return self.error_class(content)
        if parse := {kind.__name__: parse for kind, parse in FROM_TEXT.items()}.get(name):
            return parse(content)
        return {kind.__name__: kind for kind in (dict, *COLLECTIONS)}[name](
            map(self.unpack, content)
        )

    def error_class(self, names: list[str]) -> type[Exception]:
        """Python's own by that name, or a stand-in with the same ancestors."""
        known = getattr(builtins, names[0], None) if names else Exception
        if isinstance(known, type) and issubclass(known, Exception):
            return known
        if names[0] not in self.errors:
            self.errors[names[0]] = type(names[0], (self.error_class(names[1:]),), {})
        return self.errors[names[0]]

    def ask(self, operation: str, *args: Any, **kwargs: Any) -> Any:
        request = [operation, self.pack(args), self.pack(kwargs)]
        self.used = True
        try:
            self.send(request)
            raised, packed, message = json.loads(self.incoming.readline())
            value = self.unpack(packed)
        except Exception:  # noqa: BLE001 - whatever came, it was no answer
            raise Gone("the submitted code ended, or gave no answer") from None
        if raised:
            if not (isinstance(value, type) and issubclass(value, Exception)):
                raise Gone("the submitted code gave no answer")
            raise value.__new__(value, str(message))
        return value


class Gone(BaseException):
    """Not an Exception, so that a test which expects one is not passed by a crash."""


class Remote:
    def __init__(self, link: Link, number: int) -> None:
        vars(self).update(link=link, number=number)


def _relayed(operation: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: vars(self)["link"].ask(operation, self, *args, **kwargs)


for _operation in OPERATIONS:
    setattr(Remote, _operation, _relayed(_operation))


def serve(folder: str) -> None:
    link = Link(serving=True)
    sys.path[0] = folder
    for line in link.incoming:
        operation, args, kwargs = json.loads(line)
        try:
            value = OPERATIONS[operation](*link.unpack(args), **link.unpack(kwargs))
            link.send([False, link.pack(value), ""])
        except Exception as error:  # noqa: BLE001 - it is the test's to judge
            link.send([True, link.pack(type(error)), str(error)])


def _stand_in(link: Link, name: str) -> types.ModuleType:
    def attribute(wanted: str) -> Any:
        if wanted.startswith("__"):
            raise AttributeError(wanted)
        return getattr(link.ask("__call__", Remote(link, 0), name), wanted)

    module = types.ModuleType(name)
    vars(module)["__getattr__"] = attribute
    return module


def _tests_in(names: dict[str, Any]) -> Iterator[tuple[str, unittest.TestCase]]:
    for name, value in names.items():
        if isinstance(value, types.FunctionType) and name.startswith("test"):
            yield name, unittest.FunctionTestCase(value)
        elif isinstance(value, type) and issubclass(value, unittest.TestCase):
            for method in unittest.defaultTestLoader.getTestCaseNames(value):
                yield method, value(method)


def _failure_of(test: unittest.TestCase) -> str | None:
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    for _, trace in (*result.failures, *result.errors):
        lines = [line.strip() for line in trace.splitlines() if line.strip(" ^~")]
        bare = lines[-1] == "AssertionError"
        told = (line for line in reversed(trace.splitlines()) if "Error: " in line[:60])
        return lines[-2] if bare else next(told, lines[-1])
    return "it was skipped" if result.skipped else None


def run_tests(results_path: str, test_file: str, modules: list[str]) -> None:
    link = Link(serving=False)
    sys.path[0] = os.path.dirname(os.path.abspath(test_file))
    sys.modules.update({name: _stand_in(link, name) for name in modules})
    with open(results_path, "w", buffering=1) as results:
        try:
            tests = list(_tests_in(runpy.run_path(test_file)))
        except (Exception, Gone) as error:  # noqa: BLE001 - the host decides whose fault it is
            whose = "submission" if link.used else "tests"
            print(json.dumps({whose: f"{type(error).__name__}: {error}"[:300]}), file=results)
            return
        print(json.dumps({"names": [name for name, _ in tests]}), file=results)
        for _, test in tests:
            failure = _failure_of(test)
            print(json.dumps({"failure": failure and failure[:300]}), file=results)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(sys.argv[2])
    else:
        run_tests(sys.argv[2], sys.argv[3], sys.argv[4:])
