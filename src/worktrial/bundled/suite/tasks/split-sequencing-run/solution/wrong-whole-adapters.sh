#!/usr/bin/env bash
# Leaves in an adapter that the end of the read cuts short.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.LEAST_OVERLAP = len(solve.ADAPTER)
solve.main()
END
