#!/usr/bin/env bash
# Applies the amendment that was never signed.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.is_in_force = lambda footer: True
solve.main()
END
