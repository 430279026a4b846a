#!/usr/bin/env bash
# Keeps the households that withheld an income, as if it were nothing.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.MISSING = ()
solve.main()
END
