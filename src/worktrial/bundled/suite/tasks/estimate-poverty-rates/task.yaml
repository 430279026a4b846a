# This task and its data are model-written. tier and human_minutes are estimates.
title: Estimate regional poverty from a household survey
tier: full-spectrum
industry: social_sciences
occupation: 19-3011  # Economists
human_minutes: 90
limits: {time: 20m}
canary: worktrial-canary-6cc324ff-d070-4aa5-ad9d-35122b9a5efb
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}, misleading: {}}
checks:
  - {type: number, output: poverty_line.txt, tolerance: 0.02}
  - type: table
    output: regions.csv
    key: region
    tolerance: {poor_people: 1, poverty_pct: 0.011, child_poverty_pct: 0.011}
    weight: 3
