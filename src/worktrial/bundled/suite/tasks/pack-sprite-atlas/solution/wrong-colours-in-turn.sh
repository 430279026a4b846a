#!/usr/bin/env bash
# Replaces one colour after another, so that some pixels change twice.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
steps = list(solve.SKIN.items())
for colour in solve.SKIN:
    result = colour
    for old, new in steps:
        result = new if result == old else result
    solve.SKIN[colour] = result
solve.main()
END
