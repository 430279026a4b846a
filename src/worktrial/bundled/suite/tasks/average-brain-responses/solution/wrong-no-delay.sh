#!/usr/bin/env bash
# Times each epoch from its event, and forgets the screen's delay.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
solve.SESSIONS = [{**session, "screen_delay_ms": "0"} for session in solve.SESSIONS]
solve.main()
END
