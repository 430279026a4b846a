# This task and its data are model-written. tier and human_minutes are estimates.
title: Plan a day's loads of dangerous goods
tier: full-spectrum
industry: transport_safety
occupation: 43-5032  # Dispatchers, Except Police, Fire, and Ambulance
human_minutes: 90
limits: {time: 20m}
canary: worktrial-canary-64a4a45f-c388-40de-a674-c7a4b2f90fc1
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  # Many plans are right, so a script applies the rules. reference/plan.csv is only an example.
  - name: every load is legal
    type: script
    run: python3 grader/grade.py legal
    gate: true
    weight: 0
    severity: serious
  - {name: every consignment goes, type: script, run: python3 grader/grade.py complete}
