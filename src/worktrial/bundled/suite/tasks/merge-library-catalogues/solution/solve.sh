#!/usr/bin/env bash
set -euo pipefail
python3 solution/solve.py
