# This task and its data are model-written. human_minutes is an estimate, not a measurement.
title: Plan a week's front-desk rota
tier: near-term
industry: hospitality
occupation: 43-1011  # First-Line Supervisors of Office and Administrative Support Workers
human_minutes: 60
limits: {time: 10m}
checks:
  # Many rotas are right. The grader checks the rules; reference/rota.csv is only an example.
  - {type: script, run: python3 grader/rota.py}
