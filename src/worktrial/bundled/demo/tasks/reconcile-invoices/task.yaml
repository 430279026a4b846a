# This task and its data are model-written. human_minutes is an estimate, not a measurement.
title: Reconcile March receivables
tier: near-term
industry: business_finance
occupation: 43-3031  # Bookkeeping, Accounting, and Auditing Clerks
human_minutes: 40
limits: {time: 10m}
checks:
  - {type: table, output: open.csv, reference: open.csv, key: invoice, tolerance: 0.01, weight: 3}
  - {type: text, output: total.txt, reference: total.txt}
