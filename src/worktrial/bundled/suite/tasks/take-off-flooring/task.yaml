# This task and its data are model-written. tier and human_minutes are estimates.
title: Take off flooring quantities from a plan
tier: full-spectrum
industry: engineering
occupation: 13-1051  # Cost Estimators
human_minutes: 60
limits: {time: 30m}
desktop: true
canary: worktrial-canary-5f24a1ea-2a66-4d8a-be50-af0fb780f61d
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - {type: table, output: rooms.csv, key: room, tolerance: 0.011, weight: 2}
  - {type: json, output: order.json, tolerance: 0.011}
