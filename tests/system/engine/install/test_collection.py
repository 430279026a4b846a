"""Each worker collects the tests for itself, and none runs unless all find the same names."""

import os
import subprocess
import sys
import time

import pytest
from support import ROOT


def names_of_tests(hash_seed):
    listed = subprocess.run(
        [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
        check=True,
    )
    return [line for line in listed.stdout.splitlines() if "::" in line]


@pytest.mark.real
def test_names_of_tests_depend_on_no_clock_chance_or_order_of_a_set():
    first = names_of_tests("1")
    time.sleep(2)  # The coarsest clock that a parameter can hold is a zip file's.
    assert first
    assert names_of_tests("2") == first
