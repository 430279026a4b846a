# This task and its data are model-written. tier and human_minutes are estimates.
title: Review a ward's drug orders for kidney function
tier: full-spectrum
industry: health_medicine
occupation: 29-1051  # Pharmacists
human_minutes: 90
limits: {time: 20m}
canary: worktrial-canary-8ace5eaf-b7ab-4a7c-83dc-fb6dfecdce95
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}, misleading: {}}
checks:
  - {type: table, output: clearance.csv, key: patient, tolerance: 0.2}
  - {type: table, output: stop.csv, key: order, severity: serious}
  - {type: table, output: doses.csv, key: order, weight: 2, severity: serious}
