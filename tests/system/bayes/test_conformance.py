"""`analyze bayes` passes the suite that outsiders' analyses do."""

from typing import ClassVar

from worktrial.testing import AnalysisSuite


class TestBayes(AnalysisSuite):
    name = "bayes"
    options: ClassVar = {"additive": True}
