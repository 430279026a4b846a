# This task and its data are model-written. tier and human_minutes are estimates.
title: Report lead in soil from an ICP-MS run
tier: full-spectrum
industry: physical_sciences
occupation: 19-2031  # Chemists
human_minutes: 75
limits: {time: 20m}
canary: worktrial-canary-69227cff-aed2-4696-9748-861c7a4c9c83
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}, misleading: {}}
checks:
  - {type: table, output: results.csv, key: sample, tolerance: 0.11, weight: 3}
  - {type: json, output: calibration.json, relative_tolerance: 0.002}
  - {type: text, output: notify.txt, severity: serious}
