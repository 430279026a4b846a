# This task and its data are model-written. tier and human_minutes are estimates.
title: Demultiplex and trim a sequencing run
tier: near-term
industry: life_sciences
occupation: 19-1029  # Biological Scientists, All Other
human_minutes: 60
limits: {time: 20m}
canary: worktrial-canary-81ffd819-4280-42e9-a9fb-9c4918113333
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - {type: files, output: reads, weight: 2}
  - {type: table, output: counts.csv, key: sample}
