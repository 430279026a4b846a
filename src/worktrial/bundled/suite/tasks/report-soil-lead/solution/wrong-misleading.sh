#!/usr/bin/env bash
# Trusts the instrument's stored calibration, which is three days old.
set -euo pipefail
PYTHONPATH=shared:solution python3 - <<'END'
import solve
lines = open("input/instrument_calibration.txt").readlines()
solve.calibrate = lambda: [float(line.split("=")[1]) for line in lines if "=" in line]
solve.main()
END
