#!/usr/bin/env bash
# Averages the cloudy satellite readings in with the clear ones.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.MOST_CLOUD = 100
solve.main()
END
