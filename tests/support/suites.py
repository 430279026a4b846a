"""`pytest --suites="docker engine/desktop"` runs those suites' tests, and no others.

Every test that `make test` leaves out is in the suite `all`. scripts/select_tests.py has the names.
"""

from pathlib import Path

import pytest
from select_tests import ALL, SUITES
from support import ROOT

SYSTEM = ROOT / "tests/system"


def pytest_addoption(parser):
    parser.addoption("--suites", type=str.split, help="run only these suites of system tests")


def suite_of(path):
    first, second, *_ = (*Path(path).relative_to(SYSTEM).parts, None)
    return f"{first}/{second}" if first == "engine" else first


def suites_of(item):
    """Those of its folder, of its rig and of the manual. A test of `make test` has none."""
    in_system = item.path.is_relative_to(SYSTEM)
    if not in_system and not item.get_closest_marker("real"):
        return set()
    own = {name for mark in item.iter_markers("suite") for name in mark.args}
    own |= {suite_of(item.path)} if in_system else set()
    # No change would select a test that has no known suite, so it is in each.
    return {ALL, *own} if own & SUITES else SUITES


def pytest_collection_modifyitems(config, items):
    if config.option.suites is None:
        return
    wanted = set(config.option.suites)
    if not wanted or wanted - SUITES:
        raise pytest.UsageError(f"--suites takes some of these: {' '.join(sorted(SUITES))}")
    config.hook.pytest_deselected(items=[item for item in items if not suites_of(item) & wanted])
    items[:] = [item for item in items if suites_of(item) & wanted]
