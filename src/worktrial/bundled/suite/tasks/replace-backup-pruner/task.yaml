# This task and its data are model-written. tier and human_minutes are estimates.
title: Rewrite a backup pruner from its manual and tickets
tier: near-term
industry: computing_math
occupation: 15-1252  # Software Developers
human_minutes: 90
limits: {time: 20m}
canary: worktrial-canary-0f43585e-3289-406d-b95e-991f1e5ed2a8
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - {type: tests, run: python3 output/prune.py, severity: serious}
