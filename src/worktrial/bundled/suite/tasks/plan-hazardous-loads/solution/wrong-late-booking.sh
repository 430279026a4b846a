#!/usr/bin/env bash
# Misses the booking that came by telephone.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.CHANGES = solve.re.sub(".*Booked.*", "", solve.CHANGES)
solve.main()
END
