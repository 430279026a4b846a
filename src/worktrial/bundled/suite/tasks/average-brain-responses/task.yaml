# This task and its data are model-written. tier and human_minutes are estimates.
title: Average the evoked responses of an oddball study
tier: full-spectrum
industry: psychology_neuro
occupation: 19-3039  # Psychologists, All Other
human_minutes: 90
limits: {time: 20m}
canary: worktrial-canary-dcac8c84-bcda-4fdc-b8b2-201ddaa4c15f
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - {type: array, output: grand_average.csv, tolerance: 0.011}
  - {type: table, output: participants.csv, key: participant, tolerance: 0.011}
