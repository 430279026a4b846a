#!/usr/bin/env bash
# Uses drawings that were approved once, and later rejected.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.REVIEWS = [row for row in solve.REVIEWS if row["verdict"].lower() == "approved"]
solve.main()
END
