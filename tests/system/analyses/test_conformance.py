"""The built-in analyses pass the suite that outsiders' analyses do."""

from typing import ClassVar

import polars as pl

from worktrial.testing import AnalysisSuite


class TestCurves(AnalysisSuite):
    name = "curves"


class TestHorizon(AnalysisSuite):
    name = "horizon"


class TestIndex(AnalysisSuite):
    name = "index"


class TestJudge(AnalysisSuite):
    name = "judge"

    def sample(self):
        return super().sample().with_columns(human_score=1 - pl.col("score"))


class TestRatings(AnalysisSuite):
    name = "ratings"

    def sample(self):
        a, b, c = self.systems
        return pl.DataFrame({"system_a": [a, b, c], "system_b": [b, c, a], "score": [1, 0, 1]})


class TestStopping(AnalysisSuite):
    name = "stopping"
    options: ClassVar = {"half_width": 0.3}


class TestValue(AnalysisSuite):
    name = "value"
