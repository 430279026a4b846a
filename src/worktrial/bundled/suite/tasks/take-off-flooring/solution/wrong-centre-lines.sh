#!/usr/bin/env bash
# Measures to the walls' centre lines, and not their faces.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.wall = "0"
solve.main()
END
