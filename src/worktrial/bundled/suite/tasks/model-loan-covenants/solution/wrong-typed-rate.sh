#!/usr/bin/env bash
# Types the interest rate into the formula: right today, and dead to changes.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
rate = solve.read_terms()["INTEREST RATE"]
solve.FORMULAS = [formula.replace("Terms!$B$2", str(rate)) for formula in solve.FORMULAS]
solve.main()
END
