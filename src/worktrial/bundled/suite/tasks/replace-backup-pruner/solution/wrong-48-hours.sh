#!/usr/bin/env bash
# Stops reading at OPS-55, and misses that a later ticket changes it.
set -euo pipefail
sed 's/hours=36/hours=48/' solution/prune.py > output/prune.py
