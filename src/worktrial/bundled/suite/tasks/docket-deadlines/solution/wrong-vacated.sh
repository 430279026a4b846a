#!/usr/bin/env bash
# Misses that some extensions were later vacated.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.ORDERS = [order for order in solve.ORDERS if "vacated" not in order]
solve.main()
END
