#!/usr/bin/env bash
# Converts an ISBN-10 by putting 978 before it, and checks no check digit.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.normal_isbn = lambda text: ("978" + text.split()[0].replace("-", ""))[-13:]
solve.main()
END
