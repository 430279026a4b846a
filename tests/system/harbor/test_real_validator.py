"""Harbor's own validator accepts the trajectories that we export."""

import pytest
from support.peers import HARBOR, python_with, run_peer

CHECK_ATIF = """
import pathlib
from harbor.utils.trajectory_validator import TrajectoryValidator
paths = list(pathlib.Path().rglob("trajectory.json"))
for path in paths:
    validator = TrajectoryValidator()
    assert validator.validate(path), (path, validator.get_errors())
print(len(paths))
"""


@pytest.mark.real
@pytest.mark.xdist_group("exports")
def test_harbors_real_validator_accepts_our_trajectories(awkward):
    python = python_with("harbor", HARBOR)
    assert run_peer(python, "-c", CHECK_ATIF, cwd=awkward.root / "atif").strip() == "24"
