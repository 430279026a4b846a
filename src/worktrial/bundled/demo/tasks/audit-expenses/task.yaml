# This task and its data are model-written. human_minutes is an estimate, not a measurement.
title: Audit travel claims against the policy
tier: near-term
industry: business_finance
occupation: 13-2011  # Accountants and Auditors
human_minutes: 50
limits: {time: 10m}
checks:
  - type: table
    output: reimbursable.csv
    reference: reimbursable.csv
    key: claim
    tolerance: 0.01
    weight: 3
  - {type: script, run: python3 grader/memo.py, weight: 1}
