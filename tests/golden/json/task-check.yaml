- controls: {}
  draws: 1
  format: questions
  judge_cost_usd: 0.0
  kinds: []
  notes: []
  ok: true
  path: quiz.csv
  problems: []
  task: quiz/0c23d86b13
- controls: {}
  draws: 1
  format: questions
  judge_cost_usd: 0.0
  kinds: []
  notes: []
  ok: true
  path: quiz.csv
  problems: []
  task: quiz/5a7d90bd68
