"""`serve SHARED FOLDERS` answers for the submitted code, and `test PYTEST ...` runs the tests."""

import sys


def main() -> None:
    if sys.argv[1] == "serve":
        from .relay import serve

        serve(*sys.argv[2:])
    else:
        sys.path.insert(0, sys.argv[2])
        from .testing import run_tests

        run_tests(*sys.argv[3:])
