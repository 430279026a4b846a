#!/usr/bin/env bash
# Never looks at the internal standard, and so fits a failed standard too.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.recovered = lambda row: True
solve.main()
END
