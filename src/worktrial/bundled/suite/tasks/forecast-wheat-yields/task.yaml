# This task and its data are model-written. tier and human_minutes are estimates.
title: Forecast wheat yields from weighbridge and satellite records
tier: last-exam
industry: agriculture_env
occupation: 19-1013  # Soil and Plant Scientists
human_minutes: 150
limits: {time: 30m}
canary: worktrial-canary-6b0af2df-18f1-4486-9997-c565c374d81d
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - {type: table, output: history.csv, key: [field, season], tolerance: 0.011}
  - type: metric
    output: forecast.csv
    key: field
    column: yield_t_ha
    metric: rmse
    threshold: 0.3
    baseline: 0.8
