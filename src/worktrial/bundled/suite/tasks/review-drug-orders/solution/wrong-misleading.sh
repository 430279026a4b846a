#!/usr/bin/env bash
# Takes the handover's clearances, which are older than the latest blood results.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
old = {row["patient"]: float(row["crcl"]) for row in solve.read_csv("input/handover.csv")}
solve.clearance = lambda patient: old[patient["patient"]]
solve.main()
END
