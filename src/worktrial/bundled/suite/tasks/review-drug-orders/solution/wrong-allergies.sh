#!/usr/bin/env bash
# Looks only for the drug's own name in the allergies, and so misses its class and brand.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.is_allergic = lambda patient, drug: drug["drug"] in patient["allergies"]
solve.main()
END
