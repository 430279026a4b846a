#!/usr/bin/env bash
set -euo pipefail
cp solution/prune.py output/
