#!/usr/bin/env bash
# Trusts the sample sheet, and never reads the bench notes.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.NOTES = []
solve.main()
END
