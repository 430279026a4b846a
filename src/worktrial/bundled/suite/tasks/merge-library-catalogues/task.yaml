# This task and its data are model-written. tier and human_minutes are estimates.
title: Merge two library catalogues into one database
tier: near-term
industry: education_info
occupation: 25-4022  # Librarians and Media Collections Specialists
human_minutes: 90
limits: {time: 20m}
canary: worktrial-canary-3646cbe1-24a6-49b3-8c51-d9e95f7b6410
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - {type: sqlite, output: catalogue.db}
