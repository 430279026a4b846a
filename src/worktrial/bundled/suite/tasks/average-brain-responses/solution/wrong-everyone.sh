#!/usr/bin/env bash
# Includes the participant who has too few targets.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.LEAST_TARGETS = 0
solve.main()
END
