#!/usr/bin/env bash
# Applies site instructions that are older than the plan.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.drawn_on = "2000-01-01"
solve.main()
END
