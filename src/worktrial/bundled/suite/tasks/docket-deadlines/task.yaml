# This task and its data are model-written. tier and human_minutes are estimates.
title: Work out a firm's court deadlines
tier: near-term
industry: legal
occupation: 23-2011  # Paralegals and Legal Assistants
human_minutes: 75
limits: {time: 20m}
canary: worktrial-canary-85b418e8-ee9a-4070-a2d0-4126a69c1998
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}, misleading: {}}
checks:
  - {type: table, output: deadlines.csv, key: entry, weight: 3, severity: serious}
  - {type: document, output: memo.docx, reference: memo.txt, max_words: 150}
