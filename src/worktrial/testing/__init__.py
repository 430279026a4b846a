"""Conformance suites for plugins. Subclass one in a pytest file, and set its attributes.

class TestMine(CheckSuite):
    name = "mine"
"""

from pkgutil import iter_modules
from typing import TYPE_CHECKING

import pytest

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.testing.analyses import AnalysisSuite
    from worktrial.testing.checks import CheckSuite
    from worktrial.testing.harnesses import HarnessSuite
    from worktrial.testing.readers import ReaderSuite
    from worktrial.testing.sandboxes import ProviderSuite
    from worktrial.testing.task_formats import TaskFormatSuite
else:
    __getattr__ = imported_on_use(__name__, __file__)

pytest.register_assert_rewrite(*(f"{__name__}.{each.name}" for each in iter_modules(__path__)))

__all__ = [
    "AnalysisSuite",
    "CheckSuite",
    "HarnessSuite",
    "ProviderSuite",
    "ReaderSuite",
    "TaskFormatSuite",
]
